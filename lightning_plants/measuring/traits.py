"""The size, shape and colour of each object.

Shapes are measured on outlines and not on pixels, so that any perspective can be undone exactly.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from PIL import Image
from scipy.spatial import ConvexHull

from lightning_plants.measuring.regions import Region

# Each trait, with the power of the unit of length that it has.
TRAITS = {
    "area": 2,
    "filled_area": 2,
    "perimeter": 1,
    "length": 1,
    "width": 1,
    "solidity": 0,
    "circularity": 0,
    "eccentricity": 0,
    "lab_l": 0,
    "lab_a": 0,
    "lab_b": 0,
}
_STAIRS = np.array([1, 3, 4, 3, 1]) / 12  # smooths the pixels' steps out of an outline
_ROUND = 1.1  # the ratio of the two variances, under which the principal axes are arbitrary
_COLOUR_PIXELS = 512  # one to four times so many of an object's pixels give its colour


class Figure(NamedTuple):
    """An object's geometry."""

    traits: tuple[float, ...]  # those of `TRAITS`, up to the colour
    rings: list[np.ndarray]  # (P, 2) outlines, those of holes too, in the photo's pixels
    axes: np.ndarray  # (4, 2): the ends of its length and of its width, likewise
    centre: np.ndarray  # (2,), likewise


def mapped(points: np.ndarray, homography: np.ndarray | None) -> np.ndarray:
    """(P, 2) points through a 3x3 homography."""
    if homography is None:
        return points
    moved = points @ homography[:, :2].T + homography[:, 2]
    return moved[:, :2] / moved[:, 2:]


def rings_of(region: Region) -> list[np.ndarray]:
    """Closed outlines: clockwise on the photo around pixels, and the other way around holes."""
    padded = np.zeros(np.add(region.pixels.shape, 2))
    padded[1:-1, 1:-1] = region.pixels
    # Just under a half, so that pixels that touch by a corner are joined.
    lines: Any = contour_generator(z=padded, line_type="Separate").lines(0.5 - 1e-6)
    return [ring + np.array([region.left - 0.5, region.top - 0.5]) for ring in lines]


def _crosses(ring: np.ndarray) -> np.ndarray:
    return ring[:-1, 0] * ring[1:, 1] - ring[1:, 0] * ring[:-1, 1]


def _smoothed(ring: np.ndarray) -> np.ndarray:
    if len(ring) < 3 * len(_STAIRS):  # it would shrink to a dot
        return ring
    around = np.concatenate([ring[-3:-1], ring, ring[1:3]])
    return np.stack([np.convolve(values, _STAIRS, "valid") for values in around.T], 1)


def _moments(rings: Sequence[np.ndarray]) -> tuple[float, np.ndarray, np.ndarray]:
    """The area that rings enclose, its centroid and its 2x2 covariance, by Green's theorem."""
    origin = rings[0][0]
    a = np.concatenate([ring[:-1] for ring in rings]) - origin
    b = np.concatenate([ring[1:] for ring in rings]) - origin
    crosses, both = (a[:, 0] * b[:, 1] - b[:, 0] * a[:, 1])[:, None], a + b
    area = float(crosses.sum()) / 2
    centre = (both * crosses).sum(0) / (6 * area)
    second = ((both * crosses).T @ both + (a * crosses).T @ a + (b * crosses).T @ b) / (24 * area)
    return abs(area), centre + origin, second - centre[:, None] * centre


def _narrowest(hull: np.ndarray) -> np.ndarray:
    """The direction of the hull's side across which it is thinnest."""
    sides = hull - np.roll(hull, 1, 0)
    sides /= np.hypot(*sides.T)[:, None]
    return sides[np.ptp(hull @ (sides[:, ::-1] * (1, -1)).T, axis=0).argmin()]


def figure_of(region: Region, to_plane: np.ndarray | None = None) -> Figure:
    """Measure an object in pixels, or on the plane that a homography takes its photo to."""
    rings = rings_of(region)
    areas = [float(_crosses(ring).sum()) / 2 for ring in rings]
    on_plane = [mapped(ring, to_plane) for ring in rings]
    enclosed, centre, spread = _moments(on_plane)
    # A ring cuts half a pixel off in all at its corners, so areas are taken from counts.
    count, pixel = np.count_nonzero(region.pixels), enclosed / sum(areas)
    area = count * pixel
    filled = (count + sum(round(0.5 - x) for x in areas if x < 0)) * pixel
    outer = [_smoothed(ring) for ring, x in zip(on_plane, areas, strict=True) if x > 0]
    perimeter = sum(float(np.hypot(*(ring[1:] - ring[:-1]).T).sum()) for ring in outer)
    hull = ConvexHull(np.concatenate(outer))
    corners = hull.points[hull.vertices]

    (xx, xy), (_, yy) = spread.tolist()
    mean, half = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    angle = math.atan2(2 * xy, xx - yy) / 2
    is_round = mean + half < _ROUND * (mean - half)
    cos, sin = _narrowest(corners) if is_round else (math.cos(angle), math.sin(angle))
    turn = np.array([[cos, -sin], [sin, cos]])
    turned = (corners - centre) @ turn
    (x1, y1), (x2, y2) = turned.min(0).tolist(), turned.max(0).tolist()
    marks = np.array([(x1, 0), (x2, 0), (0, y1), (0, y2), (0, 0)]) @ turn.T + centre
    marks = marks if to_plane is None else mapped(marks, np.linalg.inv(to_plane))
    traits = (
        area,
        filled,
        perimeter,
        max(x2 - x1, y2 - y1),
        min(x2 - x1, y2 - y1),
        min(1.0, area / hull.volume),
        min(1.0, 4 * math.pi * filled / perimeter**2),
        math.sqrt(min(1.0, 2 * half / (mean + half))),
    )
    return Figure(traits, rings, marks[:4], marks[4])


def colours_of(regions: Sequence[Region], photo: Image.Image) -> np.ndarray:
    """(N, 3): the mean L*, a* and b* of each object's pixels, which are taken for sRGB."""
    from skimage.color import rgb2lab

    chosen = []
    for region in regions:
        step = max(1, math.isqrt(np.count_nonzero(region.pixels) // _COLOUR_PIXELS))
        step = step if region.pixels[::step, ::step].any() else 1
        colours = np.asarray(photo.crop(region.box))[::step, ::step]
        chosen.append(colours[region.pixels[::step, ::step]])
    if not chosen:
        return np.zeros((0, 3))
    counts = np.array(list(map(len, chosen)))
    lab = rgb2lab(np.concatenate(chosen) / np.float32(255))
    return np.add.reduceat(lab, counts.cumsum() - counts, dtype=float) / counts[:, None]
