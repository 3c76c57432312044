"""The anchor-free head of generalized focal loss (Li et al., 2020), as in MC-LCNN.

Shape letters: B images, K classes, P cells of an image, ordered as in `assignment`.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.boxes import generalized_iou, paired_iou
from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.losses import LossTerms, Ratio
from lightning_plants.core.registry import register_head
from lightning_plants.core.structures import BatchHead, Features, FeatureSpec, Outputs, Targets
from lightning_plants.core.suppression import suppress
from lightning_plants.heads.assignment import assign_aligned, assign_atss, at_places, cell_centres
from lightning_plants.heads.fpn import SameWidth

_OBJECT_PRIOR = 0.01
_ASSIGNERS = ("atss", "aligned")


def _tower(width: int, depth: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(depth):
        conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
        groups = math.gcd(32, width // 4 if width % 4 == 0 else 1)
        layers += [conv, nn.GroupNorm(groups, width), nn.LeakyReLU(0.1)]
    return nn.Sequential(*layers)


@register_head("gfl")
class GflHead(BatchHead):
    """Each cell gives class scores that estimate its IoU, and a distribution for each box side.

    Args:
        feature_specs: The maps that come in. All levels share the head's weights.
        num_classes: How many classes there are.
        strides: The levels to ask of the backbone.
        depth: Convolutions in the class tower, and as many in the box tower.
        kernel: The size of the two last convolutions.
        bins: A side's distance is 0 to `bins` - 1 strides.
        assigner: atss, or aligned for task-aligned assignment.
        beta: The quality focal loss's exponent.
        box_weight: Weight of the GIoU loss.
        distribution_weight: Weight of the distribution focal loss.
        nms_iou: Of two boxes of one class that overlap more than this, the weaker is dropped.
        shares_prior: Whether the classes share the 1% that each would start with in every cell.
            Many classes then start with no higher a loss than one.
        mirrors: Whether each cell's prediction is averaged with that for the mirrored image. It
            takes twice the time, and gives better boxes.
        voting_iou: If given, a found box is averaged with those that overlap it more than this.
    """

    strides: Sequence[int] = (8, 16, 32)
    default_neck = "fpn"
    static = True

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        num_classes: int,
        strides: Sequence[int] = strides,
        depth: int = 4,
        kernel: int = 3,
        bins: int = 17,
        assigner: str = "atss",
        beta: float = 2.0,
        box_weight: float = 2.0,
        distribution_weight: float = 0.25,
        nms_iou: float = 0.6,
        shares_prior: bool = False,
        mirrors: bool = False,
        voting_iou: float | None = None,
    ) -> None:
        super().__init__()
        if assigner not in _ASSIGNERS:
            raise unknown_name("assigner", assigner, _ASSIGNERS)
        require(
            bins > 1 and kernel in (1, 3) and (beta == 0 or beta >= 1),
            f"gfl takes 2 or more bins ({bins}), a kernel ({kernel}) of 1 or 3, and a beta "
            f"({beta}) of 0, or 1 or more. Change --model.head_options.",
        )
        self.strides, self.bins, self.assigner = tuple(strides), bins, assigner
        self.beta, self.nms_iou = float(beta), float(nms_iou)
        self.mirrors, self.voting_iou = mirrors, voting_iou
        self.is_local = not depth  # a tower's GroupNorm reads the whole map
        self.box_weight, self.distribution_weight = float(box_weight), float(distribution_weight)
        self.adapt = SameWidth(feature_specs)
        width = self.adapt.width
        self.class_tower, self.box_tower = _tower(width, depth), _tower(width, depth)
        self.classes = nn.Conv2d(width, num_classes, kernel, padding=kernel // 2)
        self.sides = nn.Conv2d(width, 4 * bins, kernel, padding=kernel // 2)
        self.scales = nn.Parameter(torch.ones(len(self.strides)))
        for conv in (self.classes, self.sides):
            nn.init.normal_(conv.weight, std=0.01)
        prior = _OBJECT_PRIOR / (num_classes if shares_prior else 1)
        self.classes.bias = nn.Parameter(torch.full((num_classes,), prior).logit())
        # Boxes start a few cells wide, not half the bins, which small objects would barely overlap.
        self.sides.bias = nn.Parameter(-0.5 * torch.arange(float(bins)).repeat(4))

    def forward(self, features: Features) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Cells (P, 3), boxes (B, P, 4), bins' log probs (B, P, 4, bins), logits (B, P, K)."""
        logits, sides = [], []
        for level, scale in zip(self.adapt(features.maps), self.scales, strict=True):
            logits.append(self.classes(self.class_tower(level)).flatten(2).mT.float())
            sides.append(self.sides(self.box_tower(level)).flatten(2).float() * scale)
        # With the cells last, the softmax runs on whole vectors of them.
        log_probs = torch.cat(sides, 2).unflatten(1, (4, self.bins)).log_softmax(2)
        cells = cell_centres(self.strides, _grids(features), log_probs.device)
        steps = torch.arange(self.bins, device=cells.device)[:, None]
        distances = (log_probs.exp() * steps).sum(2).mT * cells[:, 2:]
        xy = cells[:, :2]
        boxes = torch.cat([xy - distances[..., :2], xy + distances[..., 2:]], -1)
        return cells, boxes, log_probs.permute(0, 3, 1, 2), torch.cat(logits, 1)

    def loss(self, features: Features, targets: Targets) -> LossTerms:
        """Quality focal loss on all cells; GIoU and distribution focal losses on assigned ones."""
        cells, pred_boxes, log_probs, logits = self(features)
        layout = cells, self.strides, _grids(features)
        with torch.no_grad():
            if self.assigner == "aligned":
                slots, weights = assign_aligned(targets, *layout, pred_boxes, logits)
            else:
                slots = assign_atss(targets, *layout)
                weights = (slots >= 0).float()
            gt_boxes = at_places(targets.boxes, slots.clamp(min=0))
            if self.assigner == "aligned":
                target_scores = weights
            else:
                target_scores = paired_iou(pred_boxes, gt_boxes) * weights
            classes = torch.arange(logits.shape[2], device=slots.device)
            gt_classes = targets.labels.gather(1, slots.clamp(min=0))[..., None] == classes
            target_scores = target_scores[..., None] * gt_classes
            gt_distances = torch.cat(
                [cells[:, :2] - gt_boxes[..., :2], gt_boxes[..., 2:] - cells[:, :2]], -1
            )
            gt_distances = (gt_distances / cells[:, 2:]).clamp(0, self.bins - 1.01)[..., None]

        quality = F.binary_cross_entropy_with_logits(logits, target_scores, reduction="none")
        if self.beta:
            quality = quality * (target_scores - logits.sigmoid()).abs().pow(self.beta)
        lower_bin = gt_distances.long()
        lower, upper = log_probs.gather(3, torch.cat([lower_bin, lower_bin + 1], 3)).chunk(2, 3)
        distribution = -lower.lerp(upper, gt_distances - lower_bin).mean((2, 3))
        box = 1 - generalized_iou(pred_boxes, gt_boxes)
        count = weights.sum()
        return {
            "box": Ratio(self.box_weight * (box * weights).sum(), count),
            "distribution": Ratio(self.distribution_weight * (distribution * weights).sum(), count),
            "class": Ratio(quality.sum(), count),
        }

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        """Each cell's best class, ranked by its score alone, after NMS."""
        _, boxes, _, logits = self(features)
        best_logits, labels = logits.max(-1)
        return suppress(
            boxes, best_logits.sigmoid(), labels, threshold, self.nms_iou, self.voting_iou
        )

    def outputs_with_mirror(
        self, features: Features, mirrored: Features, threshold: float | Tensor
    ) -> Outputs:
        """Likewise, of each cell's mean scores and score-weighted box over the two views."""
        _, boxes, _, logits = self(features)
        _, other_boxes, _, other_logits = self(mirrored)
        twins = _mirrored_places(_grids(features), boxes.device)
        x1, y1, x2, y2 = other_boxes[:, twins].unbind(-1)
        width = features.image_size[1]
        other_boxes = torch.stack([width - x2, y1, width - x1, y2], -1)
        own, other = logits.sigmoid(), other_logits[:, twins].sigmoid()
        own_best, other_best = own.amax(-1, keepdim=True), other.amax(-1, keepdim=True)
        boxes = boxes + (other_boxes - boxes) * other_best / (own_best + other_best + 1e-9)
        scores, labels = ((own + other) / 2).max(-1)
        return suppress(boxes, scores, labels, threshold, self.nms_iou, self.voting_iou)


def _mirrored_places(grids: Sequence[torch.Size], device: torch.device) -> Tensor:
    """(P,): where each cell lies in the mirrored image."""
    levels, start = [], 0
    for rows, columns in grids:
        places = torch.arange(start, start := start + rows * columns, device=device)
        levels.append(places.view(rows, columns).flip(1).flatten())
    return torch.cat(levels)


def _grids(features: Features) -> list[torch.Size]:
    return [level.shape[2:] for level in features.maps]
