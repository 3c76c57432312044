"""The anchor-based head of the MAE paper's detector (Li et al., 2024).

Shape letters: B images, K classes, P predictions of an image, ordered as in `anchors`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.boxes import complete_iou, from_centres
from lightning_plants.core.losses import LossTerms, Ratio
from lightning_plants.core.registry import register_head
from lightning_plants.core.structures import BatchHead, Features, FeatureSpec, Outputs, Targets
from lightning_plants.core.suppression import suppress
from lightning_plants.heads.anchors import MAX_RATIO, assign, kmeans_anchors
from lightning_plants.heads.assignment import at_places

ANCHORS_PER_CELL = 3
_OBJECT_PRIOR = 0.01


@register_head("yolo")
class YoloHead(BatchHead):
    """One 1x1 convolution a level gives each anchor a box, an objectness and class scores.

    Args:
        feature_specs: The maps that come in.
        num_classes: How many classes there are.
        strides: The levels to ask of the backbone.
        box_weight: Weight of the CIoU loss.
        objectness_weight: Weight of the objectness loss.
        class_weight: Weight of the class loss.
        nms_iou: Of two boxes of one class that overlap more than this, the weaker is dropped.
    """

    strides: Sequence[int] = (8, 16, 32)
    default_neck = "yolo"
    static = is_local = True
    anchors: Tensor  # (levels, ANCHORS_PER_CELL, 2) width and height, in pixels

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        num_classes: int,
        strides: Sequence[int] = strides,
        box_weight: float = 3.0,
        objectness_weight: float = 1.0,
        class_weight: float = 0.5,
        nms_iou: float = 0.5,
    ) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.num_classes = num_classes
        self.box_weight = float(box_weight)
        self.objectness_weight = float(objectness_weight)
        self.class_weight = float(class_weight)
        self.nms_iou = float(nms_iou)
        self.convs = nn.ModuleList()
        priors = torch.tensor([0.5] * 4 + [_OBJECT_PRIOR] + [0.99 / num_classes] * num_classes)
        for spec in feature_specs:
            conv = nn.Conv2d(spec.channels, ANCHORS_PER_CELL * (5 + num_classes), 1)
            conv.bias = nn.Parameter(priors.logit().repeat(ANCHORS_PER_CELL))
            self.convs.append(conv)
        shapes = torch.tensor([[2.0, 2.0], [2.5, 4.0], [4.0, 2.5]])
        self.register_buffer("anchors", torch.stack([shapes * stride for stride in self.strides]))

    def fit_to_boxes(self, box_sizes: np.ndarray) -> None:
        """Take the anchors from the (N, 2) widths and heights of the training boxes."""
        fitted = kmeans_anchors(box_sizes, len(self.strides) * ANCHORS_PER_CELL)
        self.anchors.copy_(fitted.view_as(self.anchors))

    def forward(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (B, P, 4), objectness logits (B, P) and class logits (B, P, K), in float32."""
        boxes, logits = [], []
        levels = zip(self.convs, features.maps, self.strides, self.anchors, strict=True)
        for conv, level, stride, anchors in levels:
            raw = conv(level).permute(0, 2, 3, 1).unflatten(3, (ANCHORS_PER_CELL, -1)).float()
            rows, columns = (torch.arange(n, device=raw.device) for n in raw.shape[1:3])
            cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)[:, :, None]
            offsets, growth = raw[..., :4].contiguous().sigmoid().chunk(2, -1)
            xy = (offsets * 2 - 0.5 + cells) * stride
            boxes.append(from_centres(xy, growth.square() * MAX_RATIO * anchors).flatten(1, 3))
            logits.append(raw[..., 4:].flatten(1, 3))
        joined = torch.cat(logits, 1)
        return torch.cat(boxes, 1), joined[..., 0], joined[..., 1:]

    def loss(self, features: Features, targets: Targets) -> LossTerms:
        """Box and class losses on assigned anchors, and objectness on all, aimed at the CIoU."""
        pred_boxes, objectness, class_logits = self(features)
        grids = [level.shape[2:] for level in features.maps]
        owners = assign(targets, self.anchors, self.strides, grids)
        positive, slots = owners >= 0, owners.clamp(min=0)
        gt_boxes = at_places(targets.boxes, slots)
        classes = torch.arange(self.num_classes, device=slots.device)
        gt_classes = targets.labels.gather(1, slots)[..., None] == classes

        ciou = complete_iou(pred_boxes, gt_boxes)
        class_loss = _bce(class_logits, gt_classes.float()).sum(-1)
        objectness_loss = _bce(objectness, ciou.detach().clamp(min=0) * positive)
        # Every sum is divided by the number of assigned anchors, so that their balance does not
        # depend on how dense the objects are. An empty batch is weighed as one small object.
        min_count = 3 * ANCHORS_PER_CELL
        count = positive.sum() / min_count
        return {
            "box": Ratio(self.box_weight / min_count * ((1 - ciou) * positive).sum(), count),
            "objectness": Ratio(self.objectness_weight / min_count * objectness_loss.sum(), count),
            "class": Ratio(self.class_weight / min_count * (class_loss * positive).sum(), count),
        }

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        """Each anchor's best class, scored by objectness times class probability, after NMS."""
        boxes, objectness, class_logits = self(features)
        best_logits, labels = class_logits.max(-1)
        scores = objectness.sigmoid() * best_logits.sigmoid()
        return suppress(boxes, scores, labels, threshold, self.nms_iou)


def _bce(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
