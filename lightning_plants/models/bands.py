"""Extending any backbone, with its pretrained weights, to images of more than three bands."""

import torch
from torch import Tensor, nn

from lightning_plants.core.errors import UserError


def widened(weight: Tensor, channels: int) -> Tensor:
    """A first convolution's weights, for more bands.

    A further band gets the mean of the colours' filters, and all are scaled so that a grey image
    gives what it gave.
    """
    by_band = weight.unflatten(1, (3, -1))  # a stem may first fold pixels into channels
    further = by_band.mean(1, keepdim=True).expand(-1, channels - 3, -1, -1, -1)
    return torch.cat([by_band, further], 1).flatten(1, 2) * (3 / channels)


def widen(backbone: nn.Module, channels: int, name: str) -> None:
    """Make a backbone's first convolution read `channels` bands, and keep it from being frozen."""
    first = next((layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is None or first.in_channels % 3 or first.groups > 1:
        raise UserError(
            f"'{name}' does not begin with a convolution of three colours, so it cannot take "
            f"{channels} bands. Pick three with --data.bands, or use another backbone."
        )
    first.weight = nn.Parameter(widened(first.weight.detach(), channels))
    first.in_channels = first.weight.shape[1]
    first.is_random = True  # type: ignore[assignment]
