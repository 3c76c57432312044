"""A two-stage detector's training examples: matching by overlap, then sampling, for whole batches.

Shape letters: B images, M objects, A anchors of an image, ordered by level, row, column and shape.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_plants.core.boxes import areas
from lightning_plants.core.structures import Targets
from lightning_plants.heads.assignment import Grids, at_places

_OVERLAPS_AT_ONCE = 1 << 24


class Objects(NamedTuple):
    """A batch's objects, packed into as few slots as its fullest image needs."""

    boxes: Tensor  # (B, M, 4); of no size where there is none
    labels: Tensor  # (B, M)
    valid: Tensor  # (B, M)
    slots: Tensor  # (B, M): where they were in the targets

    @classmethod
    def of(cls, targets: Targets) -> Objects:
        max_objects = max(1, int(targets.valid.sum(1).max()))
        slots = targets.valid.byte().argsort(dim=1, descending=True, stable=True)[:, :max_objects]
        valid = targets.valid.gather(1, slots)
        boxes = at_places(targets.boxes, slots) * valid[..., None]
        return cls(boxes, targets.labels.gather(1, slots), valid, slots)


def match_anchors(
    boxes: Tensor, shapes: Sequence[Tensor], strides: Sequence[int], grids: Grids
) -> tuple[Tensor, Tensor, Tensor]:
    """(B, A) thrice: each anchor's best IoU, that object, and whether it is some object's best.

    Anchors lie on a grid, so what one shares with a box is a width that depends on its column
    times a height that depends on its row. `shapes` has each level's (anchors a cell, 2) sizes.
    """
    levels = []
    for sizes, stride, grid in zip(shapes, strides, grids, strict=True):
        shared = []
        for axis, cells in enumerate(grid[::-1]):
            middle = (torch.arange(cells, device=boxes.device)[:, None] + 0.5) * stride
            low, high = boxes[..., axis, None, None], boxes[..., axis + 2, None, None]
            half = sizes[:, axis] / 2
            shared.append((high.minimum(middle + half) - low.maximum(middle - half)).relu_())
        # Shared widths, shared heights and summed areas, each (B, M, ..., shapes).
        levels.append((*shared, areas(boxes)[..., None] + sizes.prod(1)))
    peaks = [_iou(w.amax(2) * h.amax(2), area_sums).amax(2) for w, h, area_sums in levels]
    peak = torch.stack(peaks).amax(0).clamp(min=1e-12)[..., None] * (1 - 1e-5)

    results = []
    for widths, heights, area_sums in levels:
        count = widths.shape[2] * heights[0, 0].numel()
        step = max(1, _OVERLAPS_AT_ONCE // (len(boxes) * count))
        best = boxes.new_zeros(len(boxes), count)
        owner, is_peak = best.long(), best.bool()
        for start in range(0, boxes.shape[1], step):
            chunk = slice(start, start + step)
            intersection = heights[:, chunk, :, None] * widths[:, chunk, None]
            overlaps = _iou(intersection, area_sums[:, chunk, None, None]).flatten(2)
            chunk_best, chunk_owner = overlaps.max(1)
            owner = torch.where(chunk_best > best, chunk_owner + start, owner)
            best = best.maximum(chunk_best)
            is_peak |= overlaps.sub_(peak[:, chunk]).amax(1) >= 0
        results.append((best, owner, is_peak))
    best, owner, is_peak = (torch.cat(parts, 1) for parts in zip(*results, strict=True))
    return best, owner, is_peak


def _iou(intersection: Tensor, area_sums: Tensor) -> Tensor:
    return intersection.div_(area_sums - intersection)


def sample(
    positive: Tensor, negative: Tensor, count: int, share: float, training: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Draw `count` examples of each image, at most a `share` of them positive, and those first.

    From two (B, N) masks, (B, count) thrice: their places, which are positive, and which count, as
    an image may have too few. Outside training the draw is always the same.
    """
    generator = None if training else torch.Generator(positive.device).manual_seed(0)
    count = min(count, positive.shape[1])
    keys = torch.rand(positive.shape, generator=generator, device=positive.device)
    first = keys.where(positive, -1).topk(max(1, int(count * share))).indices
    chosen = torch.zeros_like(positive).scatter_(1, first, True) & positive
    ranks, places = torch.where(chosen, 2, keys.where(negative, -1)).topk(count)
    return places, ranks == 2, ranks >= 0
