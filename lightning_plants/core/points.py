"""Objects that are labelled by a point. It needs no torch.

A point is held as a box of one pixel, so that tiles, windows and augmentation move it as any other.
"""

from collections.abc import Sequence

import numpy as np

from lightning_plants.core.images import Size
from lightning_plants.core.samples import Sample

_ALONE = 0.1  # of the photo's side: the spacing where no photo has two points


def point_box(x: float, y: float) -> list[float]:
    return [x - 0.5, y - 0.5, x + 0.5, y + 0.5]


def are_points(boxes: np.ndarray) -> np.ndarray:
    """(N,) bool, for (N, 4) boxes."""
    return abs(boxes[:, 2:] - boxes[:, :2] - 1).max(1) < 0.01


def within_image(boxes: np.ndarray, size: Size) -> np.ndarray:
    """The boxes, with the points that lie on the image's edge moved half a pixel in."""
    centres = centres_of(boxes)
    moves = np.clip(centres, 0.5, np.subtract(size, 0.5)) - centres
    on_edge = are_points(boxes) & (abs(moves) <= 0.5).all(1)
    return (boxes + np.tile(moves, 2) * on_edge[:, None]).astype(np.float32)


def centres_of(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def spacing(samples: Sequence[Sample]) -> float:
    """The median distance from an object's centre to the nearest other one in its image."""
    from scipy.spatial import KDTree

    crowds = (centres_of(sample.boxes) for sample in samples if len(sample.boxes) > 1)
    distances = np.concatenate([[], *(KDTree(xy).query(xy, [2])[0][:, 0] for xy in crowds)])
    if not (distances := distances[distances > 0]).size:
        return _ALONE * float(np.median([max(sample.size) for sample in samples]))
    return float(np.median(distances))


def extents(samples: Sequence[Sample]) -> np.ndarray:
    """(N, 2): the width and height of every object. Points are as large as they are far apart."""
    boxes = np.concatenate([sample.boxes for sample in samples])
    sides = boxes[:, 2:] - boxes[:, :2]
    return (
        np.full_like(sides, spacing(samples)) if len(boxes) and are_points(boxes).all() else sides
    )
