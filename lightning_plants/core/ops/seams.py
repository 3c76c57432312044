"""Joining what was found in the tiles of a photo, so that an object on a seam counts once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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


def joined(tiles: Sequence[Tile], found: Sequence[Detections]) -> Detections:
    """A photo's objects, from each tile's in the tile's own pixels.

    A tile answers for the objects whose centres lie in its core. Two finds are one object if they
    agree within the strip that their tiles share, which also holds for the pieces of a large one.
    """
    if len(tiles) == 1:
        return found[0]
    parts = list(map(_owned, tiles, found))
    every, windows = Detections.concatenated(parts), torch.tensor([t.window for t in tiles]).float()
    tile_of = torch.arange(len(tiles)).repeat_interleave(torch.tensor(list(map(len, parts))))
    links: dict[int, list[int]] = defaultdict(list)
    for first, second in _matches(windows, parts):
        links[first].append(second)
        links[second].append(first)

    scores, homes, taken = every.scores.tolist(), tile_of.tolist(), set()
    boxes, seen = every.boxes.tolist(), windows[tile_of].tolist()
    kept = torch.ones(len(every), dtype=torch.bool)
    for best in sorted(links, key=lambda i: (-scores[i], i)):
        if best in taken:
            continue
        taken.add(best)
        pieces, used = [best], {homes[best]}
        for piece in pieces:
            for other in sorted(links[piece], key=lambda i: (-scores[i], i)):
                if other not in taken and homes[other] not in used:
                    taken.add(other)
                    used.add(homes[other])
                    kept[other] = False
                    is_sure = scores[other] >= PIECE_SHARE * scores[best]
                    if is_sure and not _is_within(boxes[other], seen[piece]):
                        pieces.append(other)
        if len(pieces) > 1:
            _unite(every, pieces)
    every = every[kept]
    return every[every.scores.argsort(descending=True, stable=True)]


def _owned(tile: Tile, found: Detections) -> Detections:
    boxes, core = found.boxes + torch.tensor(tile.window[:2] * 2), torch.tensor(tile.core)
    middle, slack = centres(boxes), _SLACK * sizes(boxes)
    is_own = ((middle + slack >= core[:2]) & (middle - slack <= core[2:])).all(1)
    return replace(found, boxes=boxes)[is_own]


def _cut(boxes: Tensor, window: Tensor) -> Tensor:
    return boxes.clamp(window[:2].repeat(2), window[2:].repeat(2))


def _matches(windows: Tensor, parts: Sequence[Detections]) -> Iterator[list[int]]:
    """Pairs of finds, by their places among all, that look alike where two tiles overlap."""
    starts = torch.tensor([0, *map(len, parts)]).cumsum(0)
    for a, window in enumerate(windows):
        strips = _cut(windows[:a], window)
        for b in areas(strips).nonzero()[:, 0].tolist() if len(parts[a]) else ():
            cut = [_cut(parts[i].boxes, strips[b]) for i in (a, b)]
            ours, theirs = (areas(boxes).nonzero()[:, 0] for boxes in cut)
            same = paired_iou(cut[0][ours, None], cut[1][theirs]) > _SAME_IOU
            same &= parts[a].labels[ours, None] == parts[b].labels[theirs]
            rows, columns = same.nonzero(as_tuple=True)
            yield from torch.stack(
                [starts[a] + ours[rows], starts[b] + theirs[columns]], 1
            ).tolist()


def _is_within(box: list[float], window: list[float]) -> bool:
    return min(box[0] - window[0], box[1] - window[1], window[2] - box[2], window[3] - box[3]) >= 0


def _unite(every: Detections, pieces: list[int]) -> None:
    """Give the first piece the extent and the pixels of them all."""
    boxes = every.boxes[pieces]
    whole = torch.cat([boxes[:, :2].amin(0), boxes[:, 2:].amax(0)])
    every.boxes[pieces[0]] = whole
    if every.masks is not None:
        masks = reframed(every.masks[pieces], boxes, whole.expand_as(boxes), outside="zeros")
        every.masks[pieces[0]] = masks.amax(0)
