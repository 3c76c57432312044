"""Which object each cell of a dense head has to predict. Shapes are static.

An object looks only at the cells around its centre, so the work grows with the objects, and not
with objects times cells. Shape letters: B images, M object slots, C candidate cells of an object,
P cells of an image, ordered by level, row and column.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_plants.core.boxes import EPS, centres, paired_iou
from lightning_plants.core.structures import Targets

Grids = Sequence[Sequence[int]]  # the rows and columns of each level

ATSS_TOP, ATSS_ANCHOR = 9, 8  # cells a level; the anchors' side, in strides
ALIGNED_TOP = 10
_WINDOW = 5


def cell_centres(strides: Sequence[int], grids: Grids, device: torch.device) -> Tensor:
    """(P, 3): each cell's x, y and stride, in pixels."""
    levels = []
    for stride, grid in zip(strides, grids, strict=True):
        rows, columns = (torch.arange(count, device=device) + 0.5 for count in grid)
        x, y = torch.meshgrid(columns, rows, indexing="xy")
        levels.append(torch.stack([x, y, torch.ones_like(x)], -1).flatten(0, 1) * stride)
    return torch.cat(levels)


def winning_claims(places: Tensor, ranks: Tensor, claimed: Tensor, count: int) -> Tensor:
    """(B, count): which of an image's claims wins each place, or -1.

    `places`, integer `ranks` and `claimed` are (B, ...) alike. The highest rank wins, then
    the later claim.
    """
    places, ranks, claimed = (x.flatten(1) for x in (places, ranks, claimed))
    total = places.shape[1]
    # Rank and index are packed into one integer, so that one maximum finds the winner.
    claims = torch.where(claimed, ranks * total + torch.arange(total, device=places.device), -1)
    winners = claims.new_full((len(claims), count), -1).scatter_reduce(1, places, claims, "amax")
    return torch.where(winners < 0, -1, winners % total)


def at_places(values: Tensor, places: Tensor) -> Tensor:
    """(B, ..., D): the rows of (B, N, D) `values` at the (B, ...) `places`."""
    rows = places.flatten(1)[..., None].expand(-1, -1, values.shape[2])
    return values.gather(1, rows).view(*places.shape, values.shape[2])


def _windows(boxes: Tensor, strides: Sequence[int], grids: Grids) -> list[Tensor]:
    """For each level, (B, M, C): the places of the 5x5 cells nearest to each box's centre."""
    windows, start = [], 0
    for stride, (rows, columns) in zip(strides, grids, strict=True):
        axes = []
        for middle, length, other in zip(
            centres(boxes).unbind(-1), (columns, rows), (rows, columns), strict=True
        ):
            size = min(length, _WINDOW if other > 2 else ATSS_TOP)  # a thin map needs a longer one
            first = ((middle / stride).long() - size // 2).clamp(0, length - size)
            axes.append(first[..., None] + torch.arange(size, device=boxes.device))
        windows.append((start + axes[1][..., None] * columns + axes[0][..., None, :]).flatten(2))
        start += rows * columns
    return windows


def _distances(boxes: Tensor, cells: Tensor) -> Tensor:
    return (cells[..., :2] - centres(boxes)[:, :, None]).square().sum(-1)


def _inside(boxes: Tensor, cells: Tensor) -> Tensor:
    """(B, M, C): which cells lie inside each box.

    The nearest cell always counts, so that no object is too small to be learnt.
    """
    low, high = boxes[:, :, None].chunk(2, -1)
    inside = ((cells[..., :2] > low) & (cells[..., :2] < high)).all(-1)
    is_finest = cells[..., 2] == cells[..., :1, 2]
    nearest = _distances(boxes, cells).where(is_finest, torch.inf).argmin(-1, keepdim=True)
    return inside.scatter(-1, nearest, ~inside.any(-1, keepdim=True) | inside.gather(-1, nearest))


def _owners(places: Tensor, overlaps: Tensor, chosen: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """(B, P) twice: each cell's winning claim and its slot. Of rivals, the better overlap wins."""
    winners = winning_claims(places, (overlaps * 2**20).long(), chosen, count)
    return winners, winners.div(places.shape[2], rounding_mode="floor")


def assign_atss(targets: Targets, cells: Tensor, strides: Sequence[int], grids: Grids) -> Tensor:
    """(B, P) slots, or -1, by adaptive training sample selection (Zhang et al., 2020).

    Of each level's nine nearest cells, an object takes those inside it whose anchors overlap it by
    the candidates' mean plus their deviation; failing that, the best one inside it.
    """
    boxes, nearest = targets.boxes, []
    for window in _windows(boxes, strides, grids):
        order = _distances(boxes, cells[window]).argsort(dim=-1, stable=True)
        nearest.append(window.gather(-1, order[..., :ATSS_TOP]))
    places = torch.cat(nearest, -1)
    candidates = cells[places]
    half_side = candidates[..., 2:] * (ATSS_ANCHOR / 2)
    anchors = torch.cat([candidates[..., :2] - half_side, candidates[..., :2] + half_side], -1)
    overlaps, inside = paired_iou(boxes[:, :, None], anchors), _inside(boxes, candidates)
    deviation, mean = torch.std_mean(overlaps, -1, keepdim=True)
    threshold = torch.minimum(mean + deviation, (overlaps * inside).amax(-1, keepdim=True))
    chosen = inside & (overlaps >= threshold) & targets.valid[..., None]
    return _owners(places, overlaps, chosen, len(cells))[1]


def assign_aligned(
    targets: Targets,
    cells: Tensor,
    strides: Sequence[int],
    grids: Grids,
    pred_boxes: Tensor,
    pred_logits: Tensor,
) -> tuple[Tensor, Tensor]:
    """(B, P) slots, or -1, and each cell's target score, by task alignment (Feng et al., 2021).

    An object takes the ten cells inside it whose predictions are best by sqrt(score) * IoU^6. The
    best one's target is its object's highest IoU, and the others' are less in proportion.
    """
    boxes = targets.boxes
    places = torch.cat(_windows(boxes, strides, grids), -1)
    allowed = _inside(boxes, cells[places]) & targets.valid[..., None]
    overlaps = paired_iou(boxes[:, :, None], at_places(pred_boxes, places)) * allowed
    entries = places * pred_logits.shape[2] + targets.labels[..., None]
    scores = pred_logits.flatten(1).gather(1, entries.flatten(1)).view_as(places).sigmoid()
    # Relative to the best overlap, as the sixth power of a poor one would round to nothing.
    best = overlaps.amax(-1, keepdim=True)
    alignment = scores.sqrt() * (overlaps / (best + EPS)).pow(6)
    alignment, top = alignment.topk(min(ALIGNED_TOP, places.shape[2]))
    places, overlaps = places.gather(-1, top), overlaps.gather(-1, top)
    target_scores = alignment / (alignment[..., :1] + EPS) * overlaps.amax(-1, keepdim=True)
    winners, slots = _owners(places, overlaps, overlaps > 0, len(cells))
    return slots, target_scores.flatten(1).gather(1, winners.clamp(min=0)) * (winners >= 0)
