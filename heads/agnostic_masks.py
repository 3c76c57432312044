"""The agnostic detector, with a mask over each box that is likewise learnt from all classes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.losses import LossTerms, Ratio
from lightning_plants.core.registry import register_head
from lightning_plants.core.structures import FeatureSpec, Outputs, Targets
from lightning_plants.heads.agnostic import AgnosticHead, jittered
from lightning_plants.heads.mask_rcnn import mask_targets
from lightning_plants.heads.regions import aligned_crops, in_parts

_SIDE = 28  # of a mask
_SPLIT, _DETAIL = 4, 16  # a cell gives 4x4 finer ones, of so many channels
_JITTER, _WEIGHT = 0.04, 3.0
_MOST_MASKS = 16  # of an image in a training step, on average


@register_head("agnostic_masks")
class AgnosticMaskHead(AgnosticHead):
    """The context map gives each box's coarse shape, and sub-cell detail sharpens it.

    It takes the options of `agnostic`, and this.

    Args:
        mask_width: The channels of the coarse shape's convolutions.
    """

    task = "segment"
    static = False

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        num_classes: int,
        mask_width: int = 32,
        **options: Any,
    ) -> None:
        super().__init__(feature_specs, num_classes, **options)
        self.coarse = nn.Conv2d(self.width, mask_width, 1)
        self.fine = nn.Sequential(
            nn.Conv2d(self.channels, _DETAIL * _SPLIT**2, 1), nn.PixelShuffle(_SPLIT)
        )
        self.shape = nn.Sequential(
            *(
                layer
                for step in (1, 2, 3)
                for layer in (nn.Conv2d(mask_width, mask_width, 3, 1, step, step), nn.GELU())
            ),
            nn.ConvTranspose2d(mask_width, _DETAIL, 2, 2),
        )
        self.masks = nn.Sequential(
            nn.GELU(),
            nn.Conv2d(_DETAIL, _DETAIL, 3, padding=1),
            nn.GELU(),
            nn.Conv2d(_DETAIL, 1, 1),
        )

    def _mask_logits(self, coarse: Tensor, fine: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
        """(N, side, side), for (N, 4) boxes and the (N,) image of each."""
        shapes = aligned_crops([coarse], [self.stride], boxes, images, _SIDE // 2, samples=1)
        detail = aligned_crops([fine], [self.stride // _SPLIT], boxes, images, _SIDE, samples=1)
        return self.masks(self.shape(shapes) + detail)[:, 0].float()

    def further_losses(self, maps: Tensor, context: Tensor, targets: Targets) -> LossTerms:
        assert targets.instances is not None
        chosen = targets.valid.clone()
        chosen[0, 0] = True  # so that every weight has a gradient, also without objects
        places = chosen.nonzero()
        if self.training:
            places = places[torch.randperm(len(places))[: _MOST_MASKS * len(chosen)]]
        images, slots = places.unbind(1)
        boxes, valid = targets.boxes[images, slots], targets.valid[images, slots]
        boxes = jittered(boxes, _JITTER) if self.training else boxes
        logits = self._mask_logits(self.coarse(context), self.fine(maps), boxes, images)
        gt_masks = mask_targets(targets.instances, images, slots, boxes, _SIDE)
        bce = F.binary_cross_entropy_with_logits(logits, gt_masks, reduction="none").mean((1, 2))
        return {"mask": Ratio(_WEIGHT * (bce * valid).sum(), valid.sum())}

    def further_outputs(
        self, maps: Tensor, context: Tensor, boxes: Tensor, images: Tensor
    ) -> Outputs:
        logits = partial(self._mask_logits, self.coarse(context), self.fine(maps))
        return {"masks": in_parts(logits, boxes, images).sigmoid()}
