"""A neck that does not learn: each map's leading principal components."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.errors import require
from lightning_plants.core.registry import register_neck
from lightning_plants.core.structures import FeatureSpec

_WHITENING = 0.25  # the power of its variance that a component is divided by; 0.5 would whiten it


class _Projection(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.eye(width, channels)[..., None, None])
        self.register_buffer("bias", torch.zeros(width))

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps, self.weight, self.bias)

    def fit(self, cells: Tensor) -> None:
        """Fit on (N, C) cells, so that the output has a mean of 0 and a mean variance of 1."""
        deviation, mean = torch.std_mean(cells, 0, correction=0)
        deviation = deviation + 1e-3 * deviation.mean() + 1e-8
        standard = (cells - mean) / deviation
        variances, axes = torch.linalg.eigh((standard.T @ standard / len(cells)).double())
        variances, axes = variances.flip(0)[: len(self.bias)], axes.T.flip(0)[: len(self.bias)]
        variances = variances.clamp(min=1e-4)
        gains = variances**-_WHITENING
        gains /= (variances * gains**2).mean().sqrt()
        weight = (axes * gains[:, None]).float() / deviation
        self.weight.copy_(weight[..., None, None])
        self.bias.copy_(-weight @ mean)


@register_neck("pca")
class PcaNeck(nn.ModuleList):
    """Narrows each map by a projection that is fitted before training.

    Above a frozen backbone, the whole encoder is then fixed, and its small maps can be cached.

    Args:
        feature_specs: The maps that come in.
        width: The most channels of a map that goes out.
    """

    def __init__(self, feature_specs: Sequence[FeatureSpec], width: int = 384) -> None:
        require(width >= 8, f"The width of pca is {width}. Give 8 or more.")
        super().__init__(_Projection(c, min(c, width)) for c, _ in feature_specs)
        self.feature_specs = tuple(FeatureSpec(min(c, width), s) for c, s in feature_specs)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(project(level) for project, level in zip(self, maps, strict=True))

    def fit_to_cells(self, cells: Sequence[Tensor]) -> None:
        for projection, of_level in zip(self, cells, strict=True):
            projection.fit(of_level)  # type: ignore[operator]
