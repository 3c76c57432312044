"""Hue, saturation, exposure and greyscale, as one 3x3 matrix an image."""

import math

import torch
from torch import Tensor

from lightning_plants.datamodules.augment.rng import BatchRng

NAMES = ("hue", "saturation", "exposure", "grayscale")
_LUMA = (0.299, 0.587, 0.114)


def recolour(images: Tensor, rng: BatchRng) -> Tensor:
    """Jitter the colours of (B, 3, H, W) images with values from 0 to 255."""
    count = len(images)
    angle = rng.amount("hue", -0.05, 0.05, 0, count, 1, 1) * (2 * math.pi)
    saturation = rng.amount("saturation", 0.7, 1.3, 1, count, 1, 1)
    saturation = saturation * ~rng.applies("grayscale", count, 1, 1)
    exposure = rng.amount("exposure", 0.7, 1.3, 1, count, 1, 1)

    eye = torch.eye(3, device=images.device)
    # Rodrigues' formula turns colours about the grey axis.
    cross = (eye.roll(1, 0) - eye.roll(-1, 0)) / math.sqrt(3)
    rotation = angle.cos() * eye + angle.sin() * cross + (1 - angle.cos()) / 3
    to_grey = sum(weight * row for weight, row in zip(_LUMA, eye, strict=True))
    matrix = exposure * (saturation * eye + (1 - saturation) * to_grey) @ rotation
    if images.shape[1] > 3:  # further bands have no colour, and follow the exposure alone
        colours = (matrix @ images[:, :3].flatten(2)).unflatten(2, images.shape[2:])
        return torch.cat([colours, images[:, 3:] * exposure[..., None]], 1).clamp_(0, 255)
    return (matrix @ images.flatten(2)).view(images.shape).clamp_(0, 255)
