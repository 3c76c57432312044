"""Whether a photo that is far larger than the training photos needs tiles.

It may show the same view in more pixels, or far more ground at the trained scale. The model tells
which: it is run on the whole photo and on some tiles, and the reading that explains more wins.
"""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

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


class TileChooser:
    """Call it with a frame for the side of its tiles, or None. Photos of one size are read alike.

    Args:
        pipeline: For whole photos, at the model's own threshold.
        side: The long side of the training photos.
    """

    def __init__(self, pipeline: Pipeline, side: int) -> None:
        self._pipeline, self._side = replace(pipeline, seconds=Counter()), side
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
        (whole,) = self._pipeline([Frame("", image)], 1)
        tiles = tiles_of(image.size, self._side)
        for count in _TILES:
            windows = [tile.window for tile in evenly(tiles[::-1], count)]
            crops = (Frame("", image.crop(window)) for window in windows)
            by_tiles = sum(self._evidence(result).sum() for result in self._pipeline(crops, 1))
            if by_tiles or len(whole) or count >= len(tiles):
                break
        # Both are taken for the whole photo's area.
        by_tiles *= np.prod(image.size) / (len(windows) * np.prod(tiles[0].size))
        by_whole = self._evidence(whole).sum()
        self._tries[size] += 1
        if by_tiles or by_whole or self._tries[size] == _MOST_TRIES:
            self.chosen[size] = self._side if by_tiles > by_whole else None
            how = (
                f"are cut into tiles of {self._side} px, in which the model finds more; --tile 0 "
                "reads them whole"
                if self.chosen[size]
                else f"are read whole, as tiles showed no more; --tile {self._side} cuts them up"
            )
            note = f"Note: Photos of {size[0]}x{size[1]} are far larger than the training ones, and"
            log.warning("%s", spelled(f"{note} {how}."))

    def _evidence(self, result: object) -> np.ndarray:
        """Each object's area, weighed by how far its score is above the threshold."""
        boxes, scores = result.boxes, result.scores  # type: ignore[attr-defined]
        return (boxes[:, 2:] - boxes[:, :2]).prod(1) * (scores - self._pipeline.threshold) ** 2


def _size_of(frame: Frame) -> Size:
    image = frame.image
    if isinstance(image, np.ndarray) and image.ndim > 1:
        return image.shape[1], image.shape[0]
    if isinstance(image, Image.Image):
        return image.size
    with suppress(UnreadableImage):
        return read_header(image).size if isinstance(image, Path | bytes) else (0, 0)
    return 0, 0
