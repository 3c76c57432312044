"""A point for each object, at the peaks of a heat map.

Shape letters: B images, K classes, M object slots, H x W cells.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.core.boxes import centres
from lightning_plants.core.losses import LossTerms, Ratio
from lightning_plants.core.registry import register_head
from lightning_plants.core.structures import (
    BatchHead,
    Features,
    FeatureSpec,
    Needs,
    Outputs,
    Targets,
)
from lightning_plants.core.suppression import suppress
from lightning_plants.core.system.hardware import without_autocast
from lightning_plants.heads.unet import ConvDecoder

_PRIOR = -4.0  # the logit that every cell starts with
_SPREAD, _LEAST_SPREAD = 0.2, 0.8  # a peak's deviation: of the objects' size, and in cells
_APART, _NMS_IOU = 0.6, 0.2  # of two points under about 0.4 of that size apart, one is dropped
_POWER = 4  # of the norm by which overlapping peaks are joined


@register_head("points")
class PointHead(BatchHead):
    """A light U-Net draws a Gaussian at each object. It gives each point as a small box about it.

    Args:
        feature_specs: The maps that come in.
        num_classes: How many classes there are.
        strides: The levels to ask of the backbone. The heat map has the finest one's.
        width: Of the decoder.
        mirrors: Whether the heat map is averaged with that of the mirrored image.
    """

    task = "count"
    strides: Sequence[int] = (4, 8, 16)
    static = is_local = True
    object_side: Tensor

    @classmethod
    def needs(cls, options: Mapping[str, Any]) -> Needs:
        strides = tuple(options.get("strides", cls.strides))
        return Needs(strides, None, pyramid_width=128, drops_unused_stages=True)

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        num_classes: int,
        strides: Sequence[int] = strides,
        width: int = 48,
        mirrors: bool = False,
    ) -> None:
        super().__init__()
        self.stride, self.num_classes, self.mirrors = strides[0], num_classes, mirrors
        self.decoder = ConvDecoder(feature_specs, num_classes, width, self.stride)
        self.register_buffer("object_side", torch.tensor(24.0))

    def fit_to_boxes(self, sizes: np.ndarray) -> None:
        """Set the peaks' width from the (N, 2) sizes of the objects, in the input's pixels."""
        self.object_side.fill_(max(float(np.median(np.sqrt(sizes.prod(1)))), 2 * self.stride))

    def forward(self, features: Features) -> Tensor:
        """(B, K, H, W) logits, in float32."""
        return self.decoder(features.maps).float().contiguous() + _PRIOR

    def _cells(self, count: int) -> Tensor:
        return (torch.arange(count, device=self.object_side.device) + 0.5) * self.stride

    def heat_map(self, targets: Targets, height: int, width: int) -> Tensor:
        """(B, K, H, W). A high norm stands for the maximum, as it is a product of matrices."""
        spread = (_SPREAD * self.object_side).clamp(min=_LEAST_SPREAD * self.stride)
        x, y = (
            (-_POWER / 2 * ((self._cells(count) - place[..., None]) / spread).square())
            .clamp(-40)
            .exp()
            for count, place in zip((width, height), centres(targets.boxes).unbind(-1), strict=True)
        )
        classes = torch.arange(self.num_classes, device=x.device)
        of_class = (targets.labels[:, None] == classes[:, None]) & targets.valid[:, None]
        with without_autocast(x.device):
            return (
                ((y.mT[:, None] * of_class[:, :, None]) @ x[:, None]).pow(1 / _POWER).clamp(max=1)
            )

    def loss(self, features: Features, targets: Targets) -> LossTerms:
        """The heat map's cross-entropy, less what a perfect one would have."""
        logits = self(features)
        heat = self.heat_map(targets, *logits.shape[2:])
        least = torch.special.entr(heat) + torch.special.entr(1 - heat)
        excess = F.binary_cross_entropy_with_logits(logits, heat, reduction="none") - least
        return {"heat": Ratio(excess.sum(), heat.sum())}

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        return self._peaks(self(features).sigmoid(), threshold)

    def outputs_with_mirror(
        self, features: Features, mirrored: Features, threshold: float | Tensor
    ) -> Outputs:
        heat = (self(features).sigmoid() + self(mirrored).sigmoid().flip(3)) / 2
        return self._peaks(heat, threshold)

    def _peaks(self, heat: Tensor, threshold: float | Tensor) -> Outputs:
        """The local maxima, each placed within its cell by a parabola through the logarithms."""
        best, labels = heat.max(1, keepdim=True)
        scores = torch.where(best >= F.max_pool2d(best, 3, 1, 1), best, -1)
        logs = F.pad((best + 1e-9).log(), (1, 1, 1, 1), mode="replicate")[:, 0]
        middle, (height, width) = logs[:, 1:-1, 1:-1], heat.shape[2:]

        def shift(before: Tensor, after: Tensor) -> Tensor:
            bend = (2 * middle - before - after).clamp(min=1e-3)
            return ((after - before) / (2 * bend)).clamp(-0.45, 0.45) * self.stride

        x = self._cells(width) + shift(logs[:, 1:-1, :-2], logs[:, 1:-1, 2:])
        y = self._cells(height)[:, None] + shift(logs[:, :-2, 1:-1], logs[:, 2:, 1:-1])
        half = _APART / 2 * self.object_side
        boxes = torch.stack([x - half, y - half, x + half, y + half], -1).flatten(1, 2)
        return suppress(boxes, scores.flatten(1), labels.flatten(1), threshold, _NMS_IOU)
