"""Faster R-CNN (Ren et al., 2015): on an FPN, or with ULS-FRCN's C4 head.

Shape letters: B images, R regions of an image, K classes. The first of K + 1 logits is background.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.boxes import clipped, decode_deltas, encode_deltas, paired_iou
from lightning_plants.core.errors import require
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
from lightning_plants.heads.assignment import at_places
from lightning_plants.heads.fpn import SameWidth
from lightning_plants.heads.matching import Objects, sample
from lightning_plants.heads.regions import MlpRegions, StageRegions, in_parts
from lightning_plants.heads.rpn import BOX_BETA, Rpn

_POSITIVE_IOU, _POSITIVE_SHARE = 0.5, 0.25
_DELTA_SCALES = (10.0, 5.0)  # of a box's shift and of its growth
_FPN = {
    "anchor_scales": (4,),
    "roi_size": 7,
    "rois": 512,
    "train_proposals": 2000,
    "proposals": 1000,
    "nms_iou": 0.5,
}
_C4 = {
    "anchor_scales": (8, 16, 32),
    "roi_size": 14,
    "rois": 128,
    "train_proposals": 600,
    "proposals": 300,
    "nms_iou": 0.3,
}
_C4_BEFORE_NMS = 10  # C4 keeps this many times the proposals before NMS; an FPN, once a level


class Regions(NamedTuple):
    """The regions that were sampled for training, the positive ones first."""

    boxes: Tensor  # (B, R, 4)
    owners: Tensor  # (B, R): the object that each overlaps most
    positive: Tensor  # (B, R)
    used: Tensor  # (B, R): false where an image had too few


@register_head("faster_rcnn")
class FasterRcnnHead(BatchHead):
    """Proposes regions, then classifies and refines each. The options' defaults depend on `c4`.

    Args:
        feature_specs: The maps that come in.
        num_classes: How many classes there are.
        last_stage: For `c4`: the backbone's last stage and its width.
        c4: Whether to read one map at stride 16 and run the backbone's last stage on each region.
        strides: The levels of the FPN.
        width: Of the two linear layers on each region or, with `c4`, of the RPN.
        anchor_scales: The anchors' sides, in strides: 4 on each level; for C4 8, 16 and 32.
        roi_size: The side of a region's crop: 7; for C4 14.
        rois: Regions that an image trains on: 512; for C4 128.
        train_proposals: Those that they are drawn from: 2,000; for C4 600.
        proposals: The least that prediction looks at: 1,000; for C4 300.
        nms_iou: The overlap above which a weaker box of a class is dropped: 0.5; for C4 0.3.
    """

    strides: Sequence[int] = (4, 8, 16, 32)
    default_neck = "fpn"

    @classmethod
    def needs(cls, options: Mapping[str, Any]) -> Needs:
        if options.get("c4"):
            return Needs((16,), None, takes_last_stage=True)
        return Needs(
            tuple(options.get("strides", cls.strides)), cls.default_neck, pyramid_width=256
        )

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        num_classes: int,
        last_stage: tuple[nn.Module, int] | None = None,
        c4: bool = False,
        strides: Sequence[int] = strides,
        width: int | None = None,
        anchor_scales: Sequence[float] | None = None,
        roi_size: int | None = None,
        rois: int | None = None,
        train_proposals: int | None = None,
        proposals: int | None = None,
        nms_iou: float | None = None,
    ) -> None:
        super().__init__()
        passed = anchor_scales, roi_size, rois, train_proposals, proposals, nms_iou
        defaults: dict[str, Any] = _C4 if c4 else _FPN
        options: dict[str, Any] = {
            k: defaults[k] if v is None else v for k, v in zip(defaults, passed, strict=True)
        }
        scales = options.pop("anchor_scales")
        require(
            min(*options.values(), *scales, width or 1) > 0,
            f"Faster R-CNN's sizes and counts must be over 0: {options}. "
            "Change --model.head_options.",
        )
        self.rois, self.nms_iou, self.c4 = int(options["rois"]), float(options["nms_iou"]), c4
        self.train_proposals = int(options["train_proposals"])
        self.proposals = int(options["proposals"])
        self.strides = tuple(spec.stride for spec in feature_specs)
        self.adapt = SameWidth(feature_specs)
        channels, size = self.adapt.width, options["roi_size"]
        self.regions: MlpRegions | StageRegions
        if last_stage:
            self.rpn = Rpn(channels, width or 512, self.strides, scales, two_way=True)
            self.regions = StageRegions(last_stage[0], self.strides[0], size, last_stage[1])
        else:
            with_pooled = *self.strides, 2 * self.strides[-1]
            self.rpn = Rpn(channels, channels, with_pooled, scales, two_way=False)
            self.regions = MlpRegions(channels, self.strides, size, width or 1024)
        self.classes = nn.Linear(self.regions.width, num_classes + 1)
        self.deltas = nn.Linear(self.regions.width, 4 * (num_classes + 1))
        for linear, deviation in ((self.classes, 0.01), (self.deltas, 0.001)):
            nn.init.normal_(linear.weight, std=deviation)
            nn.init.zeros_(linear.bias)

    def _rpn_maps(self, maps: list[Tensor]) -> list[Tensor]:
        return maps if self.c4 else [*maps, maps[-1][..., ::2, ::2]]

    def _propose(
        self, maps: list[Tensor], size: tuple[int, int], count: int
    ) -> tuple[Tensor, Tensor]:
        before_nms = count * (_C4_BEFORE_NMS if self.c4 else 1)
        return self.rpn.propose(self._rpn_maps(maps), size, count, before_nms)

    def forward(self, maps: list[Tensor], boxes: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (N, K + 1) and deltas (N, K + 1, 4) of (N, 4) boxes in the (N,) `images`."""
        vectors = self.regions(maps, boxes, images)
        return self.classes(vectors).float(), self.deltas(vectors).float().unflatten(1, (-1, 4))

    @torch.no_grad()
    def _sample(self, maps: list[Tensor], size: tuple[int, int], objects: Objects) -> Regions:
        boxes, valid = self._propose(maps, size, self.train_proposals)
        boxes, valid = torch.cat([boxes, objects.boxes], 1), torch.cat([valid, objects.valid], 1)
        best_iou, owners = paired_iou(boxes[:, :, None], objects.boxes[:, None]).max(2)
        positive = best_iou >= _POSITIVE_IOU
        places, positive, used = sample(
            valid & positive, valid & ~positive, self.rois, _POSITIVE_SHARE, self.training
        )
        return Regions(at_places(boxes, places), owners.gather(1, places), positive, used)

    def loss(self, features: Features, targets: Targets) -> LossTerms:
        maps, objects = self.adapt(features.maps), Objects.of(targets)
        regions = self._sample(maps, features.image_size, objects)
        losses = self.rpn.loss(self._rpn_maps(maps), objects)
        return {
            **self.region_losses(features._replace(maps=tuple(maps)), regions, objects, targets),
            **losses,
        }

    def region_losses(
        self, features: Features, regions: Regions, objects: Objects, targets: Targets
    ) -> LossTerms:
        """The second stage's box and class losses on the sampled regions."""
        images, places = regions.used.nonzero(as_tuple=True)
        boxes, owners, positive = (field[images, places] for field in regions[:3])
        labels = (objects.labels[images, owners] + 1) * positive
        logits, deltas = self(features.maps, boxes, images)
        gt_deltas = encode_deltas(objects.boxes[images, owners], boxes, *_DELTA_SCALES)
        pred_deltas = at_places(deltas, labels[:, None])[:, 0]
        box_loss = F.smooth_l1_loss(pred_deltas, gt_deltas, reduction="none", beta=BOX_BETA).sum(1)
        count = regions.used.sum()
        return {
            "box": Ratio((box_loss * positive).sum(), count),
            "class": Ratio(F.cross_entropy(logits, labels, reduction="sum"), count),
        }

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        return self.detect(self.adapt(features.maps), features.image_size, threshold)

    def detect(
        self, maps: list[Tensor], size: tuple[int, int], threshold: float | Tensor
    ) -> Outputs:
        """Detections after NMS. A region is a candidate for each class that reaches `threshold`."""
        proposals, valid = self._propose(maps, size, self.proposals)
        images, places = valid.nonzero().unbind(1)

        def refine(boxes: Tensor, images: Tensor) -> Tensor:
            logits, deltas = self(maps, boxes, images)
            refined = clipped(decode_deltas(deltas[:, 1:], boxes[:, None], *_DELTA_SCALES), size)
            return torch.cat([refined, logits.softmax(1)[:, 1:, None]], 2)

        scored = in_parts(refine, proposals[images, places], images)
        padded = scored.new_full((*valid.shape, *scored.shape[1:]), -1)  # below any threshold
        padded[images, places] = scored
        classes = torch.arange(self.classes.out_features - 1, device=valid.device)
        labels, padded = classes.expand_as(padded[..., 4]).flatten(1), padded.flatten(1, 2)
        return suppress(padded[..., :4], padded[..., 4], labels, threshold, self.nms_iou)
