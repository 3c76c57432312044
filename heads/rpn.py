"""The region proposal network (Ren et al., 2015), for whole batches.

Shape letters: B images, R proposals, A anchors, ordered by level, row, column and shape.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.boxes import clipped, decode_deltas, encode_deltas, from_centres, sizes
from lightning_plants.core.losses import LossTerms, Ratio
from lightning_plants.core.suppression import survivors
from lightning_plants.heads.assignment import at_places, cell_centres
from lightning_plants.heads.matching import Objects, match_anchors, sample

_RATIOS = (0.5, 1.0, 2.0)
_POSITIVE_IOU, _NEGATIVE_IOU, _NMS_IOU = 0.7, 0.3, 0.7
_SAMPLED = 256  # anchors of an image, at most half of them positive
_CONFIDENT = 2.2  # the logit of a score of 0.9
BOX_BETA = 1 / 9  # of the smooth L1 losses


class Rpn(nn.Module):
    """A 3x3 convolution, then a score and a box for each anchor of each cell.

    Args:
        channels: Of the maps that come in.
        width: Of the convolution.
        strides: Of the levels, which share the weights.
        scales: The anchors' sides, in strides. Each comes in three shapes.
        two_way: Whether a score is the difference of two logits, as in the original network.
    """

    shapes: Tensor  # (anchors a cell, 2) width and height, in strides

    def __init__(
        self,
        channels: int,
        width: int,
        strides: Sequence[int],
        scales: Sequence[float],
        two_way: bool,
    ) -> None:
        super().__init__()
        self.strides, self.two_way = tuple(strides), two_way
        shapes = [
            (scale * ratio**-0.5, scale * ratio**0.5) for ratio in _RATIOS for scale in scales
        ]
        self.register_buffer("shapes", torch.tensor(shapes), persistent=False)
        self.conv = nn.Conv2d(channels, width, 3, padding=1)
        self.scores = nn.Conv2d(width, len(shapes) * (1 + two_way), 1)
        self.deltas = nn.Conv2d(width, len(shapes) * 4, 1)
        for conv in (self.conv, self.scores, self.deltas):
            nn.init.normal_(conv.weight, std=0.01)
            nn.init.zeros_(conv.get_parameter("bias"))

    def anchors(self, maps: Sequence[Tensor]) -> Tensor:
        """(A, 4): the anchor boxes of all levels, xyxy in pixels."""
        cells = cell_centres(self.strides, [m.shape[2:] for m in maps], maps[0].device)[:, None]
        return from_centres(cells[..., :2], cells[..., 2:] * self.shapes).flatten(0, 1)

    def forward(self, level: Tensor) -> tuple[Tensor, Tensor]:
        """One level's logits (B, anchors) and deltas (B, anchors, 4)."""
        return self._outputs(self.conv(level).relu_().flatten(2).mT)

    def _outputs(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        scores, deltas = (
            F.linear(hidden, conv.weight.flatten(1), conv.bias).float().flatten(1)
            for conv in (self.scores, self.deltas)
        )
        scores = scores[:, 1::2] - scores[:, ::2] if self.two_way else scores
        return scores, deltas.unflatten(1, (-1, 4))

    @torch.no_grad()
    def propose(
        self, maps: Sequence[Tensor], image_size: tuple[int, int], count: int, before_nms: int
    ) -> tuple[Tensor, Tensor]:
        """Boxes (B, R, 4), best first, and which of them are valid (B, R).

        `count` and `before_nms`, for each level, are floors and not caps: outside training every
        anchor that scores over 0.9 is kept too, however crowded the image.
        """
        anchors, start, parts = self.anchors(maps), 0, []
        for level, (logits, deltas) in enumerate(map(self, maps)):
            top, valid = self._best(logits, before_nms)
            boxes = decode_deltas(at_places(deltas, top), anchors[start + top])
            parts.append((boxes, logits.gather(1, top), valid, torch.full_like(top, level)))
            start += logits.shape[1]
        boxes, logits, valid, levels = (torch.cat(field, 1) for field in zip(*parts, strict=True))
        boxes = clipped(boxes, image_size)
        valid &= sizes(boxes).amin(-1) > 1e-3
        survives = torch.zeros_like(valid)
        survives[survivors(boxes, logits, levels, valid, _NMS_IOU)] = True
        top, valid = self._best(logits.where(survives, -torch.inf), count)
        return at_places(boxes, top), valid

    def _best(self, logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The indices of the top logits, and a mask of those in the first `count` or confident.

        The mask makes an image's result independent of the others in its batch.
        """
        num_kept: Any = torch.sym_min(count, logits.shape[1])
        if not self.training:
            num_kept = (logits > _CONFIDENT).sum(1).max().clamp(min=num_kept).item()
            torch._check(num_kept >= 1)  # an export cannot infer these bounds
            torch._check(num_kept <= logits.shape[1])
        best, places = logits.topk(num_kept)
        in_count = torch.arange(best.shape[1], device=best.device) < count
        return places, (in_count | (best > _CONFIDENT)) & (best > -torch.inf)

    def loss(self, maps: Sequence[Tensor], objects: Objects) -> LossTerms:
        """Objectness and box losses on sampled anchors.

        Only their cells are run with gradients, which spares the backward pass the whole maps.
        """
        with torch.no_grad():
            shapes, grids = [self.shapes * s for s in self.strides], [m.shape[2:] for m in maps]
            best_iou, owners, is_peak = match_anchors(objects.boxes, shapes, self.strides, grids)
            positive = (best_iou >= _POSITIVE_IOU) | is_peak
            negative = (best_iou < _NEGATIVE_IOU) & ~is_peak
            places, positive, used = sample(positive, negative, _SAMPLED, 0.5, self.training)
            gt_boxes = at_places(objects.boxes, owners.gather(1, places))
            gt_deltas = encode_deltas(gt_boxes, self.anchors(maps)[places])

        per_cell = len(self.shapes)
        patches = _patches(maps, places // per_cell)
        kernel = self.conv.weight.permute(0, 2, 3, 1).flatten(1)
        logits, deltas = self._outputs(F.linear(patches, kernel, self.conv.bias).relu())
        sampled = torch.arange(places.shape[1], device=places.device) * per_cell + places % per_cell
        score_loss = F.binary_cross_entropy_with_logits(
            logits.gather(1, sampled), positive.float(), reduction="none"
        )
        pred_deltas = at_places(deltas, sampled)
        box_loss = F.smooth_l1_loss(pred_deltas, gt_deltas, reduction="none", beta=BOX_BETA)
        return {
            "proposal": Ratio((box_loss.sum(-1) * positive).sum(), used.sum()),
            "objectness": Ratio((score_loss * used).sum(), used.sum()),
        }


def _patches(maps: Sequence[Tensor], cells: Tensor) -> Tensor:
    """(B, N, 9 * channels): the 3x3 neighbourhoods of (B, N) cells, with zeros past the edge."""
    around, start, device = [], 0, cells.device
    for level in maps:
        rows, columns = level.shape[2:]
        numbers = torch.arange(start, start := start + rows * columns, device=device)
        padded = F.pad(numbers.view(rows, columns), (1, 1, 1, 1), value=-1)
        around.append(padded.unfold(0, 3, 1).unfold(1, 3, 1).reshape(-1, 9))
    places = torch.cat(around)[cells]
    table = torch.cat([level.flatten(2).mT for level in maps], 1)
    first = torch.arange(len(table), device=device)[:, None, None] * table.shape[1]
    patches = table.flatten(0, 1).index_select(0, (first + places.clamp(min=0)).flatten())
    return (patches.view(*places.shape, -1) * (places >= 0)[..., None]).flatten(2)
