"""How a large photo is cut into overlapping tiles. It needs no torch."""

import itertools
import math
from typing import NamedTuple

from lightning_plants.core.errors import require
from lightning_plants.core.images import Size

Window = tuple[int, int, int, int]  # xyxy, in the photo's pixels

MIN_SIDE = 32
_OVERLAP = 0.25  # of a tile's side, at least


class Tile(NamedTuple):
    """One tile of a photo."""

    number: int  # row by row
    window: Window
    core: Window  # the part whose objects it keeps. The cores cover the photo once.

    @property
    def size(self) -> Size:
        return self.window[2] - self.window[0], self.window[3] - self.window[1]

    @property
    def core_in_photo(self) -> tuple[slice, slice]:
        """The core's rows and columns in the photo."""
        return slice(*self.core[1::2]), slice(*self.core[0::2])

    def core_at(self, size: Size) -> tuple[slice, slice]:
        """The core's rows and columns in a copy of the tile that has this size."""
        x1, y1, x2, y2 = (
            round((edge - start) * scaled / original)
            for edge, start, scaled, original in zip(
                self.core, self.window[:2] * 2, size * 2, self.size * 2, strict=True
            )
        )
        return slice(y1, y2), slice(x1, x2)


def checked_side(side: int | None, option: str) -> int | None:
    """Validate a user's tile size. 0 means no tiles, and gives None."""
    require(
        not side or side >= MIN_SIDE,
        f"{option} is {side}. Give a tile's side in pixels, {MIN_SIDE} or more; or 0 for none.",
    )
    return side or None


def _spans(length: int, side: int, overlap: float) -> list[tuple[int, int, int, int]]:
    """Along one axis: each tile's start and end, then its core's."""
    if length <= side:
        return [(0, length, 0, length)]
    gaps = math.ceil((length - side) / (side - overlap))
    starts = [(length - side) * i // gaps for i in range(gaps + 1)]
    seams = [0, *((a + side + b) // 2 for a, b in itertools.pairwise(starts)), length]
    return [(start, start + side, seams[i], seams[i + 1]) for i, start in enumerate(starts)]


def _grid(size: Size, side: int, times: float) -> list[list[tuple[int, int, int, int]]]:
    return [_spans(length, round(times * side), _OVERLAP * side) for length in size]


def tile_count(size: Size, side: int, times: float) -> int:
    """How many `tiles_of` would give."""
    return math.prod(map(len, _grid(size, side, times)))


def tiles_of(size: Size, side: int | None, times: float = 1) -> list[Tile]:
    """Tiles of one size, evenly spread. With no `side`, the photo is its one tile.

    They can be some `times` as wide as `side`, and then overlap by no more pixels.
    """
    columns, rows = _grid(size, side or max(size), times)
    return [
        Tile(number, (x[0], y[0], x[1], y[1]), (x[2], y[2], x[3], y[3]))
        for number, (y, x) in enumerate(itertools.product(rows, columns))
    ]
