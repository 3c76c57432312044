"""A labelled mosaic as square blocks that share no pixels, each of which serves as a photo."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio import Affine, features

from lightning_plants.core.images import Size
from lightning_plants.core.tiles import Window
from lightning_plants.geo.raster import Mosaic, as_tiff

_SIDES = 128, 640  # of a block, in pixels
_WANTED = 24  # blocks, where the labelled ground is small
_OBJECTS_ACROSS = 3
_BRIDGED, _MARGIN = 2.0, 0.5  # spacings: of the gaps that are filled, and around the labels


class Block(NamedTuple):
    window: Window
    ground: bytes | None  # the labelled part as WKB in the mosaic's pixels; None for all

    def content(self, path: Path) -> bytes:
        """Its pixels as a file. What is not labelled has no data."""
        with Mosaic(path) as mosaic:
            raster = mosaic.read(self.window)
        if self.ground is not None:
            labelled = burnt(shapely.from_wkb(self.ground), self.window)
            alpha = labelled * np.uint8(255 if raster.alpha is None else raster.alpha)
            raster = raster._replace(alpha=alpha)
        return as_tiff(raster)


def burnt(shape: Any, window: Window) -> np.ndarray:
    """(H, W) bool: the pixels of a window whose centres lie in a shape."""
    x1, y1, x2, y2 = window
    return features.geometry_mask(
        [shape], (y2 - y1, x2 - x1), Affine.translation(x1, y1), invert=True
    )


def surroundings(shapes: np.ndarray, spacing: float) -> Any:
    """The ground that labels suggest was looked at: they, the gaps between them, and a margin."""
    reach = _BRIDGED * spacing
    near = shapely.union_all(shapely.buffer(shapely.envelope(shapes), reach, quad_segs=3))
    return near.buffer(_MARGIN * spacing - reach, quad_segs=3)


def blocks_of(size: Size, ground: Any, object_side: float) -> Iterator[Block]:
    """The blocks that hold any of the labelled ground. Those at the far edges are padded."""
    whole = shapely.box(0, 0, *size)
    wanted = math.sqrt(ground.intersection(whole).area / _WANTED)
    side = max(np.clip(wanted, *_SIDES), _OBJECTS_ACROSS * object_side)
    side = 32 * math.ceil(side / 32)
    shapely.prepare(ground)
    for y, x in itertools.product(range(0, size[1], side), range(0, size[0], side)):
        square = shapely.box(*(window := (x, y, x + side, y + side)))
        if ground.contains(square):
            yield Block(window, None)
        elif ground.intersects(square):
            labelled = shapely.clip_by_rect(ground, *window)
            if labelled.intersection(whole).area > (side / 4) ** 2:
                yield Block(window, labelled.wkb)
