"""Anchor shapes, and which object each anchor has to predict.

Shape letters: B images, M object slots, L levels, A anchors a cell. P counts all predictions of
an image, ordered by level, row, column and anchor.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.boxes import areas, centres, sizes
from lightning_plants.core.structures import Targets
from lightning_plants.heads.assignment import winning_claims

MAX_RATIO = 4.0  # a prediction can be at most this many times its anchor's width or height
# A coarse level scores a small object highly but locates it badly, and NMS would keep that box.
MIN_CELLS = 2
_RANKS = 1024  # integer steps to which an anchor's misfit is quantised


def kmeans_anchors(box_sizes: np.ndarray, count: int) -> Tensor:
    """(count, 2) typical widths and heights among (N, 2) `box_sizes`, by rising area."""
    from sklearn.cluster import KMeans

    # Jitter imitates augmentation's zoom, and separates the anchors of near-equal boxes.
    rng = np.random.default_rng(0)
    logs = np.log(rng.choice(box_sizes, 4096).clip(min=1)) + rng.normal(0, 0.1, (4096, 2))
    means = KMeans(count, n_init=3, random_state=0).fit(logs).cluster_centers_
    return torch.from_numpy(np.exp(means[means.sum(1).argsort()])).float()


def assign(
    targets: Targets, anchors: Tensor, strides: Sequence[int], grids: Sequence[Sequence[int]]
) -> Tensor:
    """(B, P): the slot of the object that each prediction is assigned to, or -1.

    An object claims each of the (L, A, 2) `anchors` within `MAX_RATIO` of its shape, and always
    the closest one, in its centre's cell and the two nearest neighbours. Past the first level it
    must span `MIN_CELLS` cells. Of rival claims, one on an object's own cell wins, then the closer
    shape, then the later slot.
    """
    boxes, valid = targets.boxes, targets.valid
    per_cell = anchors.shape[1]
    ratio = sizes(boxes).clamp(min=1e-3)[:, :, None, None] / anchors
    misfit = torch.maximum(ratio, 1 / ratio).amax(-1)  # (B, M, L, A), from 1 up
    side = areas(boxes).sqrt()
    too_small = torch.stack([side < MIN_CELLS * s * (s != strides[0]) for s in strides], -1)
    misfit = misfit.masked_fill(too_small[..., None], torch.inf)
    fits = (misfit < MAX_RATIO) | (misfit == misfit.amin((2, 3), keepdim=True))
    fits = fits & valid[:, :, None, None]
    rank = ((_RANKS - 1) / misfit).long()
    anchor = torch.arange(per_cell, device=boxes.device)

    winners = []
    for level, (stride, (rows, columns)) in enumerate(zip(strides, grids, strict=True)):
        x, y = (centres(boxes) / stride).unbind(-1)
        column, row = x.floor().clamp(0, columns - 1), y.floor().clamp(0, rows - 1)
        # At the map's edge the neighbour falls back on the centre's cell, which changes nothing.
        next_column = (column + torch.where(x - column < 0.5, -1, 1)).clamp(0, columns - 1)
        next_row = (row + torch.where(y - row < 0.5, -1, 1)).clamp(0, rows - 1)
        cells = torch.stack(
            [row * columns + column, row * columns + next_column, next_row * columns + column], -1
        )
        places = cells.long()[..., None] * per_cell + anchor  # (B, M, 3, A)
        level_rank = rank[:, :, level]
        ranks = torch.stack([level_rank + _RANKS, level_rank, level_rank], 2)
        claimed = fits[:, :, level, None].expand_as(places)
        winners.append(winning_claims(places, ranks, claimed, rows * columns * per_cell))
    return torch.cat(winners, 1).div(3 * per_cell, rounding_mode="floor")
