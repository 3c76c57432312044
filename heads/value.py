"""A number for a whole image, as a weighted mean over the cells of its feature maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.registry import register_head
from lightning_plants.core.structures import (
    BatchHead,
    Features,
    FeatureSpec,
    Needs,
    Outputs,
    Targets,
)
from lightning_plants.core.system.hardware import without_autocast

_RANGE = 20.0  # of one cell's value, in standard deviations of the training numbers
_START = -3.0  # the logit at which cells begin, about one deviation above the least number


@register_head("value")
class ValueHead(BatchHead):
    """Gives each cell a bounded value and a weight, and predicts their weighted mean.

    That is how a share such as severity or cover arises: the weights learn where the leaf is, and
    the values where it is diseased. With equal weights it is a sum, as a count or a biomass is.

    Args:
        feature_specs: The maps, which are added up at the finest one's stride.
        width: The channels at which they are.
        strides: The levels to read.
        beta: Where the smooth L1 loss turns from squared to absolute, in standard deviations.
    """

    task = "regress"
    strides: Sequence[int] = (4, 8, 16)
    static = True
    offset: Tensor
    scale: Tensor
    floor: Tensor

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        width: int = 32,
        strides: Sequence[int] = strides,
        beta: float = 0.05,
    ) -> None:
        super().__init__()
        self.beta = beta
        self.laterals = nn.ModuleList(nn.Conv2d(spec.channels, width, 1) for spec in feature_specs)
        self.mix = nn.Sequential(
            nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, width, 1), nn.ReLU()
        )
        self.cells = nn.Conv2d(width, 2, 1)
        self.register_buffer("offset", torch.zeros(()))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("floor", torch.tensor(torch.finfo(torch.float32).min))

    @classmethod
    def needs(cls, options: Mapping[str, Any]) -> Needs:
        return Needs(tuple(options.get("strides", cls.strides)), None, drops_unused_stages=True)

    def fit_to_values(self, values: np.ndarray) -> None:
        """Take the scale from the training numbers. If none is negative, no prediction will be."""
        self.scale.fill_(values.std() or 1)
        self.offset.fill_(values.min())
        if values.min() >= 0:
            self.floor.zero_()

    def forward(self, features: Features) -> Tensor:
        """(B, 1) numbers, in float32."""
        maps = [lateral(level) for lateral, level in zip(self.laterals, features.maps, strict=True)]
        merged = maps.pop()
        for finer in reversed(maps):
            merged = finer + F.interpolate(merged, finer.shape[2:])
        hidden = self.mix(merged)
        with without_autocast(hidden.device):
            values, weights = self.cells(hidden.float()).flatten(2).unbind(1)
            values, weights = (values + _START).sigmoid(), weights.sigmoid()
            mean = (values * weights).sum(1) / weights.sum(1).clamp(min=1e-6)
            return self.offset + self.scale * _RANGE * mean[:, None]

    def loss(self, features: Features, targets: Targets) -> dict[str, Tensor]:
        assert targets.values is not None
        errors = (self(features) - targets.values) / self.scale
        return {"value": F.smooth_l1_loss(errors, torch.zeros_like(errors), beta=self.beta)}

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        return {"values": torch.maximum(self(features), self.floor)}
