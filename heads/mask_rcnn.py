"""Mask R-CNN (He et al., 2017): Faster R-CNN, and a small mask over each box."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.boxes import sizes
from lightning_plants.core.errors import require
from lightning_plants.core.losses import LossTerms, Ratio
from lightning_plants.core.registry import register_head
from lightning_plants.core.structures import Features, FeatureSpec, Outputs, Targets
from lightning_plants.heads.faster_rcnn import FasterRcnnHead, Regions
from lightning_plants.heads.matching import Objects
from lightning_plants.heads.regions import aligned_crops, in_parts


def mask_targets(
    instances: Tensor, images: Tensor, slots: Tensor, boxes: Tensor, side: int
) -> Tensor:
    """(N, side, side): how much of each cell of a box its object covers, by 2x2 samples."""
    steps = (torch.arange(2 * side, device=boxes.device) + 0.5) / (2 * side)
    x, y = (boxes[:, :2, None] + sizes(boxes)[..., None] * steps).long().unbind(1)
    x, y = x.clamp(0, instances.shape[2] - 1), y.clamp(0, instances.shape[1] - 1)
    owners = instances[images[:, None, None], y[:, :, None], x[:, None]]
    return F.avg_pool2d((owners == slots[:, None, None] + 1).float()[:, None], 2)[:, 0]


@register_head("mask_rcnn")
class MaskRcnnHead(FasterRcnnHead):
    """Faster R-CNN with a mask branch. It takes the options of `faster_rcnn`, and these.

    Args:
        mask_width: The channels of the mask branch; by default the maps', up to 256.
        mask_depth: Its 3x3 convolutions.
        mask_size: The side of a mask, which is twice that of its crop.
        mask_detail: Channels, straight from the pixels, that the masks also read. They keep
            thin leaves, which crops of cells blur.
    """

    task = "segment"

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        num_classes: int,
        last_stage: tuple[nn.Module, int] | None = None,
        mask_width: int | None = None,
        mask_depth: int = 4,
        mask_size: int = 28,
        mask_detail: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(feature_specs, num_classes, last_stage, **options)
        require(
            mask_size > 0 and mask_size % 2 == 0, f"mask_size is {mask_size}. Give an even number."
        )
        self.mask_size, channels = mask_size, self.adapt.width
        width = mask_width or min(channels, 256)
        layers: list[nn.Module] = []
        for _ in range(mask_depth):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(True)]
            channels = width
        layers += [nn.ConvTranspose2d(channels, width, 2, 2), nn.ReLU(True)]
        for conv in layers[::2]:
            nn.init.kaiming_normal_(conv.get_parameter("weight"), nonlinearity="relu")
        self.mask_layers = nn.Sequential(*layers)
        self.masks = nn.Linear(width + mask_detail, num_classes)
        self.detail = None
        if mask_detail:
            self.detail = nn.Sequential(nn.Conv2d(3, mask_detail, 3, padding=1), nn.LeakyReLU(0.1))

    def _detail(self, features: Features) -> Tensor | None:
        return None if self.detail is None else self.detail(features.images[:, :3])  # type: ignore[index]

    def _mask_logits(
        self,
        maps: list[Tensor],
        detail: Tensor | None,
        boxes: Tensor,
        images: Tensor,
        labels: Tensor,
    ) -> Tensor:
        """(N, side, side) mask logits, each for its region's class alone."""
        crops = aligned_crops(maps, self.strides, boxes, images, self.mask_size // 2, samples=1)
        cells = self.mask_layers(crops)
        if detail is not None:
            cells = torch.cat(
                [cells, aligned_crops([detail], (1,), boxes, images, self.mask_size)], 1
            )
        logits = torch.einsum("nchw,nc->nhw", cells, self.masks.weight[labels])
        return logits.float() + self.masks.bias[labels, None, None]

    def region_losses(
        self, features: Features, regions: Regions, objects: Objects, targets: Targets
    ) -> LossTerms:
        assert targets.instances is not None
        chosen = regions.positive.clone()
        chosen[0, 0] = True  # so that every weight has a gradient, also without objects
        images, places = chosen.nonzero(as_tuple=True)
        boxes, owners, positive = (field[images, places] for field in regions[:3])
        logits = self._mask_logits(
            list(features.maps),
            self._detail(features),
            boxes,
            images,
            objects.labels[images, owners],
        )
        slots = objects.slots[images, owners]
        gt_masks = mask_targets(targets.instances, images, slots, boxes, self.mask_size)
        bce = F.binary_cross_entropy_with_logits(logits, gt_masks, reduction="none").mean((1, 2))
        losses = super().region_losses(features, regions, objects, targets)
        return {**losses, "mask": Ratio((bce * positive).sum(), positive.sum())}

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        maps = self.adapt(features.maps)
        detections = self.detect(maps, features.image_size, threshold)
        logits = partial(self._mask_logits, maps, self._detail(features))
        masks = in_parts(logits, detections["boxes"], detections["images"], detections["labels"])
        return detections | {"masks": masks.sigmoid()}
