"""Training on windows of the canvas, and choosing the sizes from the objects. It needs no torch.

Small objects need a large canvas, most of which is background. Windows that favour the objects
show more of them for the same work, and mix more photos into a step. The model still sees whole
canvases in validation and prediction, as a convolution does not care how large its input is.
"""

import math
from collections.abc import Sequence

import numpy as np

from lightning_plants.core.points import extents
from lightning_plants.core.samples import MIN_VISIBLE, Sample

SMALLEST, LARGEST = 320, 640  # of a chosen image size
_WANTED = 44  # px, for the median object's side
_LEAST_WINDOW, _OBJECTS_ACROSS = 160, 3  # a window spans this many of the larger objects
_AT_OBJECTS = 0.8  # of the windows; the others lie anywhere
_STEP = 32


def _shares(samples: Sequence[Sample], tile: int | None) -> np.ndarray:
    """(N, 2): each object's width and height, as shares of the canvas."""
    spans = [min(max(sample.size), tile or math.inf) for sample in samples]
    return extents(samples) / np.repeat(spans, [len(s.boxes) for s in samples])[:, None]


def object_sides(samples: Sequence[Sample], tile: int | None) -> np.ndarray:
    """(N,): the side of a square of each object's area, as a share of the canvas."""
    return np.sqrt(_shares(samples, tile).prod(1))


def chosen_image_size(samples: Sequence[Sample], tile: int | None, zoom: float = 1) -> int:
    """Choose a side that is large enough for the objects, and at most `zoom` times the photos'."""
    if not len(sides := object_sides(samples, tile)):
        return SMALLEST
    native = np.median([min(max(sample.size), tile or math.inf) for sample in samples])
    size = min(_WANTED / np.median(sides), zoom * native)
    return int(np.clip(round(size / _STEP) * _STEP, SMALLEST, LARGEST))


def chosen_window(samples: Sequence[Sample], tile: int | None, image_size: int) -> int | None:
    """Choose the windows' side; None where the objects are too large for one to save much."""
    if not len(shares := _shares(samples, tile)):
        return None
    spans, labels = shares.max(1) * image_size, np.concatenate([s.labels for s in samples])
    # Few objects may be large, as one leaf among its spots, and a window must still hold them.
    largest = max(
        np.percentile(spans[labels == label], 99, method="higher") for label in np.unique(labels)
    )
    wanted = max(_LEAST_WINDOW, _OBJECTS_ACROSS * np.percentile(spans, 95), largest)
    side = _STEP * math.ceil(wanted / _STEP)
    return side if side <= 0.7 * image_size else None


def cut_window(
    boxes: np.ndarray, filled: Sequence[float], side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw a window on a photo of size `filled`: its corner, the boxes in it, and their indices."""
    room = np.maximum(np.subtract(filled, side), 0)
    corner = rng.random(2) * room
    if len(boxes) and rng.random() < _AT_OBJECTS:
        low, high = boxes[rng.integers(len(boxes))].reshape(2, 2)
        corner = low - rng.random(2) * (side - (high - low))
    corner = corner.round().clip(0, room).astype(np.int64)
    inside = (boxes - np.tile(corner, 2)).clip(0, side)
    seen, whole = ((xyxy[:, 2:] - xyxy[:, :2]).prod(1) for xyxy in (inside, boxes))
    kept = np.flatnonzero(seen > MIN_VISIBLE * whole)
    return corner, inside[kept], kept


def trained_sizes(samples: Sequence[Sample]) -> dict[str, int]:
    """The median long side of the photos and side of their objects; empty if there are none."""
    if not len(objects := extents(samples)):
        return {}
    sides = [max(sample.size) for sample in samples], np.sqrt(objects.prod(1))
    return {"photo": round(float(np.median(sides[0]))), "object": round(float(np.median(sides[1])))}
