"""Joining what was found in the tiles of a photo, so that an object on a seam counts once."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from lightning_plants.core.boxes import areas, centres, paired_iou, sizes
from lightning_plants.core.ops.masks import reframed
from lightning_plants.core.structures import Detections
from lightning_plants.core.tiles import Tile

# A piece of an object widens its box only with this share of the best piece's score. So tiles are
# searched down to this share of the threshold, and the threshold changes no box that passes it.
PIECE_SHARE = 0.5
_SLACK = 0.25  # of a box's size: two tiles do not agree exactly on where its centre is
_SAME_IOU = 0.5


def joined(tiles: Sequence[Tile], per_tile: Iterable[Detections]) -> Detections:
    """Merge the tiles' detections, each in its tile's pixels, into the photo's.

    A tile keeps the objects whose centres lie in its core. Two detections are one object if they
    agree within the strip that their tiles share, which also holds for the pieces of a large one.
    """
    if len(tiles) == 1 and tiles[0].window[:2] == (0, 0):
        return next(iter(per_tile))
    parts = list(map(_owned, tiles, per_tile))
    merged = Detections.concatenated(parts)
    windows = torch.tensor([t.window for t in tiles]).float()
    tile_of = torch.arange(len(tiles)).repeat_interleave(torch.tensor(list(map(len, parts))))
    links: dict[int, list[int]] = defaultdict(list)
    for first, second in _matches(windows, parts):
        links[first].append(second)
        links[second].append(first)

    scores, tile_numbers, taken = merged.scores.tolist(), tile_of.tolist(), set()
    boxes, window_of = merged.boxes.tolist(), windows[tile_of].tolist()
    kept = torch.ones(len(merged), dtype=torch.bool)
    for best in sorted(links, key=lambda i: (-scores[i], i)):
        if best in taken:
            continue
        taken.add(best)
        pieces, used = [best], {tile_numbers[best]}
        for piece in pieces:
            for other in sorted(links[piece], key=lambda i: (-scores[i], i)):
                if other not in taken and tile_numbers[other] not in used:
                    taken.add(other)
                    used.add(tile_numbers[other])
                    kept[other] = False
                    is_strong = scores[other] >= PIECE_SHARE * scores[best]
                    if is_strong and not _is_within(boxes[other], window_of[piece]):
                        pieces.append(other)
        if len(pieces) > 1:
            _unite(merged, pieces)
    merged = merged[kept]
    return merged[merged.scores.argsort(descending=True, stable=True)]


def _owned(tile: Tile, detections: Detections) -> Detections:
    boxes, core = detections.boxes + torch.tensor(tile.window[:2] * 2), torch.tensor(tile.core)
    middle, slack = centres(boxes), _SLACK * sizes(boxes)
    in_core = ((middle + slack >= core[:2]) & (middle - slack <= core[2:])).all(1)
    return replace(detections, boxes=boxes)[in_core]


def _cut(boxes: Tensor, window: Tensor) -> Tensor:
    return boxes.clamp(window[:2].repeat(2), window[2:].repeat(2))


def _matches(windows: Tensor, parts: Sequence[Detections]) -> Iterator[list[int]]:
    """Index pairs, among all detections, of those that agree where two tiles overlap."""
    starts, bottoms = torch.tensor([0, *map(len, parts)]).cumsum(0), windows[:, 3].tolist()
    for a in (a for a, part in enumerate(parts) if len(part)):
        first = bisect_right(bottoms, float(windows[a, 1]))  # tiles come row by row
        strips = _cut(windows[first:a], windows[a])
        for b in (first + areas(strips).nonzero()[:, 0]).tolist():
            if not len(parts[b]):
                continue
            clipped = [_cut(parts[i].boxes, strips[b - first]) for i in (a, b)]
            in_a, in_b = (areas(boxes).nonzero()[:, 0] for boxes in clipped)
            same = paired_iou(clipped[0][in_a, None], clipped[1][in_b]) > _SAME_IOU
            same &= parts[a].labels[in_a, None] == parts[b].labels[in_b]
            rows, columns = same.nonzero(as_tuple=True)
            yield from torch.stack([starts[a] + in_a[rows], starts[b] + in_b[columns]], 1).tolist()


def _is_within(box: list[float], window: list[float]) -> bool:
    return min(box[0] - window[0], box[1] - window[1], window[2] - box[2], window[3] - box[3]) >= 0


def _unite(detections: Detections, pieces: list[int]) -> None:
    """Give the first piece the extent and the pixels of them all."""
    boxes = detections.boxes[pieces]
    union = torch.cat([boxes[:, :2].amin(0), boxes[:, 2:].amax(0)])
    detections.boxes[pieces[0]] = union
    if detections.masks is not None:
        masks = reframed(detections.masks[pieces], boxes, union.expand_as(boxes), outside="zeros")
        detections.masks[pieces[0]] = masks.amax(0)
