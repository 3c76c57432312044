"""A detector that finds objects whatever their class, and then names each box.

All classes' examples teach it where objects are, and naming needs only a linear layer on good
features. So it learns many classes from few photos. It has one level, and suits large objects.

Shape letters: B images, C channels, K classes, N boxes, P cells of an image.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.boxes import centres, sizes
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
from lightning_plants.core.suppression import survivors, voted
from lightning_plants.core.system.hardware import without_autocast
from lightning_plants.heads.gfl import GflHead

_NAMED_PART = 0.5  # of a box's width and height, about its centre
_JITTER, _SMOOTHING = 0.1, 0.05
_VOTING_IOU = 0.7
_NAMES = 3  # of a box, each of which is a detection
_RUNNER_UP_LIMIT = 0.15  # on the later names' scores, which keeps them out of counts


class _Block(nn.Sequential):
    """ConvNeXt's residual block, whose wide depthwise kernel gathers context."""

    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Conv2d(width, width, 5, padding=2, groups=width),
            nn.BatchNorm2d(width),
            nn.Conv2d(width, 2 * width, 1),
            nn.GELU(),
            nn.Conv2d(2 * width, width, 1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


def box_means(maps: Tensor, boxes: Tensor) -> Tensor:
    """(B, N, C): the means of (B, C, H, W) maps within (B, N, 4) boxes, which are in cells."""
    height, width = maps.shape[2:]
    x1, x2 = boxes[..., 0::2].clamp(0, width).unbind(-1)
    y1, y2 = boxes[..., 1::2].clamp(0, height).unbind(-1)
    # A summed-area table is bilinear between its entries, so four samples give the exact sum.
    table = F.pad(maps, (1, 0, 1, 0)).cumsum(2).cumsum(3)
    x, y = torch.stack([x2, x1, x2, x1], -1) / width, torch.stack([y2, y2, y1, y1], -1) / height
    corners = F.grid_sample(table, torch.stack([x, y], -1) * 2 - 1, align_corners=True)
    total = corners[..., 0] - corners[..., 1] - corners[..., 2] + corners[..., 3]
    return total.mT / ((x2 - x1) * (y2 - y1)).clamp(min=0.01)[..., None]


def jittered(boxes: Tensor, share: float) -> Tensor:
    """True boxes as a detector would find them: each side is off by about this share."""
    return boxes + torch.randn_like(boxes) * share * sizes(boxes).tile(2)


@register_head("agnostic")
class AgnosticHead(BatchHead):
    """Context blocks and a one-class GFL head find boxes; a linear layer names their middles.

    Args:
        feature_specs: The maps that come in. They are joined at the finest one's stride.
        num_classes: How many classes there are.
        strides: The levels to ask of the backbone.
        width: The channels of the context blocks.
        depth: How many of them there are.
        dropout: The share of the map's channels that a training step hides from them.
        nms_iou: Of two boxes that overlap more than this, the weaker is dropped.
    """

    strides: Sequence[int] = (16,)
    default_neck = "pca"
    static = True

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        num_classes: int,
        strides: Sequence[int] = strides,
        width: int = 96,
        depth: int = 4,
        dropout: float = 0.5,
        nms_iou: float = 0.6,
    ) -> None:
        super().__init__()
        require(
            width > 0 and depth >= 0 and 0 <= dropout < 1,
            f"agnostic takes a width ({width}) over 0, a depth ({depth}) of 0 or more, and a "
            f"dropout ({dropout}) from 0 to under 1. Change --model.head_options.",
        )
        self.channels = channels = sum(spec.channels for spec in feature_specs)
        self.stride, self.width, self.nms_iou = strides[0], width, float(nms_iou)
        self.num_classes = num_classes
        self.context = nn.Sequential(
            nn.Dropout2d(dropout),
            nn.Conv2d(channels, width, 1),
            *(_Block(width) for _ in range(depth)),
            nn.BatchNorm2d(width),
        )
        self.finder = GflHead(
            [FeatureSpec(width, self.stride)],
            num_classes=1,
            strides=(self.stride,),
            depth=0,
            kernel=1,
            assigner="aligned",
            beta=0,
            box_weight=6,
            distribution_weight=1.5,
        )
        self.namer = nn.Sequential(nn.Dropout(dropout / 2), nn.Linear(channels, num_classes))
        for parameter in self.namer.parameters():
            nn.init.zeros_(parameter)

    @classmethod
    def needs(cls, options: Mapping[str, Any]) -> Needs:
        strides = tuple(options.get("strides", cls.strides))
        return Needs(strides, cls.default_neck, drops_unused_stages=True)

    def _joined(self, features: Features) -> Tensor:
        finest, *others = features.maps
        coarser = [F.interpolate(level, finest.shape[2:], mode="bilinear") for level in others]
        return torch.cat([finest, *coarser], 1) if coarser else finest

    def further_losses(self, maps: Tensor, context: Tensor, targets: Targets) -> LossTerms:
        """A hook for what else is learnt of each object."""
        return {}

    def further_outputs(
        self, maps: Tensor, context: Tensor, boxes: Tensor, images: Tensor
    ) -> Outputs:
        """A hook for what else is told of each of the (N, 4) boxes, in their (N,) images."""
        return {}

    def _class_logits(self, maps: Tensor, boxes: Tensor) -> Tensor:
        """(B, N, K), for (B, N, 4) boxes in pixels."""
        if self.num_classes == 1:  # nothing to choose; the namer runs so that DDP sees it used
            return self.namer(maps.new_zeros(self.channels)).float().expand(*boxes.shape[:2], 1)
        with without_autocast(maps.device):
            middle = centres(boxes) / self.stride
            reach = (sizes(boxes) * (_NAMED_PART / 2 / self.stride)).clamp(min=0.5)
            means = box_means(maps.float(), torch.cat([middle - reach, middle + reach], -1))
            return self.namer(means * (means.square().mean(-1, keepdim=True) + 1e-6).rsqrt())

    def loss(self, features: Features, targets: Targets) -> LossTerms:
        """The finder's losses, and the cross-entropy of the true boxes' names."""
        unnamed = targets._replace(labels=torch.zeros_like(targets.labels))
        context = self.context(maps := self._joined(features))
        terms = dict(self.finder.loss(features._replace(maps=(context,)), unnamed))
        boxes = jittered(targets.boxes, _JITTER) if self.training else targets.boxes
        logits = self._class_logits(maps, boxes).flatten(0, 1)
        naming = F.cross_entropy(
            logits, targets.labels.flatten(), reduction="none", label_smoothing=_SMOOTHING
        )
        terms["objectness"] = terms["class"]
        terms["class"] = Ratio((naming * targets.valid.flatten()).sum(), targets.valid.sum())
        return {**terms, **self.further_losses(maps, context, targets)}

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        """The survivors of NMS, each averaged with the boxes like it, by its likeliest names."""
        context = self.context(maps := self._joined(features))
        _, boxes, _, logits = self.finder(features._replace(maps=(context,)))
        objectness = logits[..., 0].sigmoid()
        probs = self._class_logits(maps, boxes).softmax(-1)
        one_class = torch.zeros_like(objectness, dtype=torch.int64)
        images, cells = survivors(
            boxes, objectness, one_class, objectness >= threshold, self.nms_iou
        )
        kept = voted(boxes, objectness, (images, cells), _VOTING_IOU)
        best, labels = probs.topk(min(_NAMES, probs.shape[2]))
        scores = (objectness[..., None] * best)[images, cells]
        runners_up = scores[:, 1:] / (1 + scores[:, 1:] / _RUNNER_UP_LIMIT)
        scores = torch.cat([scores[:, :1], runners_up], 1)
        rows, ranks = (scores >= threshold).nonzero().unbind(1)
        # By image, and then best first.
        order = (images[rows] - scores[rows, ranks].double() / 2).argsort()
        rows, ranks = rows[order], ranks[order]
        further = self.further_outputs(maps, context, kept, images)
        return {
            "images": images[rows],
            "boxes": kept[rows],
            "scores": scores[rows, ranks],
            "labels": labels[images, cells][rows, ranks],
            **{name: field[rows] for name, field in further.items()},
        }
