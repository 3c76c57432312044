"""Whether a photo that is far larger than the training photos needs tiles.

It may show the same view in more pixels, or far more ground at the trained scale. The model tells
which: it is run on the whole photo and on some tiles. Tiles win if they explain more of the photo,
with objects of the trained size. What a model finds in magnified tiles is large, and unsure.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lightning_plants.core.bands import cropped
from lightning_plants.core.images import Size, UnreadableImage, read_header
from lightning_plants.core.messages import spelled
from lightning_plants.core.samples import evenly
from lightning_plants.core.tiles import tiles_of
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.pipeline import Pipeline

log = logging.getLogger(__name__)

_FAR_LARGER = 1.5
_TILES = 6, 24  # that are tried first, and where those show nothing
_MOST_TRIES = 4  # photos of one size that show nothing, after which that size is left whole
_TOO_SMALL, _TOO_LARGE = math.log(0.9), math.log(1.5)  # of objects, against the trained size
_SURE = 0.4  # of the way from the threshold to a score of 1


class _Reading(NamedTuple):
    """What the model finds at one scale."""

    evidence: float = 0  # the objects' share of the area, weighed by their scores
    sureness: float = 0
    misfit: float = math.inf  # the logarithm of the objects' size, over the trained size


def _tiles_win(tiled: _Reading, whole: _Reading) -> bool:
    if tiled.evidence <= whole.evidence:
        return False
    if not whole.evidence:
        return tiled.misfit < _TOO_LARGE or tiled.sureness > _SURE
    is_poor = whole.misfit < _TOO_SMALL or 1.5 * whole.sureness < tiled.sureness
    return is_poor and tiled.misfit < max(_TOO_LARGE, -whole.misfit)


class TileChooser:
    """Call it with a frame for the side of its tiles, or None. Photos of one size are read alike.

    Args:
        pipeline: For whole photos, at the model's own threshold.
        side: The long side of the training photos.
        object_share: The side of their objects, as a share of that.
    """

    def __init__(self, pipeline: Pipeline, side: int, object_share: float) -> None:
        self._pipeline, self._side = replace(pipeline, seconds=Counter()), side
        self._object_share = object_share
        self.chosen: dict[Size, int | None] = {}
        self._tries: Counter[Size] = Counter()

    def __call__(self, frame: Frame) -> int | None:
        size = _size_of(frame)
        if max(size) < _FAR_LARGER * self._side:
            return None
        size = max(size), min(size)
        if size not in self.chosen:
            with suppress(UnreadableImage):
                self._decide(frame, size)
        return self.chosen.get(size)

    def _decide(self, frame: Frame, size: Size) -> None:
        image, _ = frame.load()
        whole, tiles = self._read([image]), tiles_of(image.size, self._side)
        for count in _TILES:
            tiled = self._read([cropped(image, tile.window) for tile in evenly(tiles[::-1], count)])
            if tiled.evidence or whole.evidence or count >= len(tiles):
                break
        is_tiled = _tiles_win(tiled, whole)
        self._tries[size] += 1
        if is_tiled or whole.evidence or self._tries[size] == _MOST_TRIES:
            self.chosen[size] = self._side if is_tiled else None
        if is_tiled or self._tries[size] == 1:
            how = (
                f"are cut into tiles of {self._side} px, in which the model finds more; --tile 0 "
                "reads them whole"
                if is_tiled
                else f"are read whole, as tiles showed no more; --tile {self._side} cuts them up"
            )
            note = f"Note: Photos of {size[0]}x{size[1]} are far larger than the training ones, and"
            log.warning("%s", spelled(f"{note} {how}."))

    def _read(self, images: Sequence[Image.Image]) -> _Reading:
        results: list[Any] = list(self._pipeline((Frame("", image) for image in images), 1))
        boxes = np.concatenate([result.boxes for result in results])
        if not len(boxes):
            return _Reading()
        (width, height), threshold = images[0].size, self._pipeline.threshold
        margins = np.concatenate([result.scores for result in results]) - threshold
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(min=1)
        return _Reading(
            areas @ margins**2 / (len(images) * width * height),
            margins.mean() / (1 - threshold),
            math.log(np.median(areas) ** 0.5 / max(width, height) / self._object_share),
        )


def _size_of(frame: Frame) -> Size:
    image = frame.image
    if isinstance(image, np.ndarray) and image.ndim > 1:
        return image.shape[1], image.shape[0]
    if isinstance(image, Image.Image):
        return image.size
    with suppress(UnreadableImage):
        return read_header(image).size if isinstance(image, Path | bytes) else (0, 0)
    return 0, 0
