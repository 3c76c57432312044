"""Moving a model's small mask onto the edges that its photo shows at full resolution."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

_MARGIN = 3  # cells around a mask, in which its surroundings are seen
_COLOUR_BLUR, _PRIOR_BLUR = 2.0, 1.0  # cells
_NOISE = 12.0**2  # the squared difference of colours that counts for nothing
_CLUTTER = 4.0  # the weight of the two sides' own variance, against their difference
_PULL = 0.85  # of an edge against the mask; 1 would let it go any distance
_CRUMB = 0.02  # of the object's area


@cache
def _blur(cells: int, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(np.eye(cells, dtype=np.float32), sigma, 0, mode="constant")


def _blurred(maps: np.ndarray, sigma: float) -> np.ndarray:
    kernel = _blur(maps.shape[-1], sigma)
    return kernel @ maps @ kernel


def _local_colour(colours: np.ndarray, sure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (3, G, G) mean and (G, G) variance of the colours of the sure cells near each cell."""
    terms = np.concatenate([colours, (colours**2).sum(0)[None], np.ones_like(colours[:1])])
    sums = _blurred(terms * sure, _COLOUR_BLUR)
    means = sums[:4] / (sums[4] + 1e-12)
    # With no sure cell near, the colour is unknown.
    return means[:3], (means[3] - (means[:3] ** 2).sum(0)).clip(0) + 1e-2 / (sums[4] + 1e-9)


def _bilinear(low: float, high: float, cells: int, pixels: range) -> np.ndarray:
    """(pixels, cells): the weights that spread cells from `low` to `high` over these pixels."""
    places = (np.array(pixels) + 0.5 - low) / (high - low) * cells - 0.5
    return (1 - abs(places[:, None] - np.arange(cells))).clip(0).astype(np.float32)


def sharpened(mask: np.ndarray, box: np.ndarray, photo: Image.Image) -> tuple[np.ndarray, int, int]:
    """An (S, S) mask over a box, as a patch of the photo's own pixels, its left and its top.

    Near the mask's outline, a pixel goes to the side whose local colour it is nearer to. Where the
    two sides look alike, as between touching objects, the outline stays where the model put it.
    """
    cells, margin = len(mask) + 2 * _MARGIN, (box[2:] - box[:2]) / len(mask) * _MARGIN
    (x1, y1), (x2, y2) = (box[:2] - margin).tolist(), (box[2:] + margin).tolist()
    columns = range(max(0, round(x1)), min(photo.width, round(x2)))
    rows = range(max(0, round(y1)), min(photo.height, round(y2)))
    across, down = _bilinear(x1, x2, cells, columns), _bilinear(y1, y2, cells, rows)
    crop = photo.crop((columns.start, rows.start, columns.stop, rows.stop))
    pixels = np.stack([np.asarray(band) for band in crop.split()], dtype=np.float32)
    covered = down.sum(0)[:, None] * across.sum(0)
    colours, is_seen = down.T @ pixels @ across / (covered + 1e-6), covered > 0

    edged = np.pad(mask, 1, "edge")  # a ring of cells ends the mask at its box's very edge
    probs = np.pad(np.minimum(edged, 0.999 - edged), _MARGIN - 1)
    probs[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = mask
    prior = _blurred((probs >= 0.5).astype(np.float32), _PRIOR_BLUR)
    inner, inner_variance = _local_colour(colours, (prior > 0.85) & is_seen)
    outer, outer_variance = _local_colour(colours, (prior < 0.15) & is_seen)
    step = inner - outer
    contrast = (step**2).sum(0)
    trust = contrast / (contrast + _CLUTTER * (inner_variance + outer_variance) + _NOISE)
    weights = step * trust / (contrast + 1e-6)
    offset = -(weights * (inner + outer) / 2).sum(0)
    belief = trust * prior + (1 - trust) * probs - 0.5

    def spread(of_cells: np.ndarray) -> np.ndarray:
        return down @ of_cells @ across.T

    evidence = spread(offset)
    for weight, band in zip(weights, pixels, strict=True):
        evidence += spread(weight) * band
    believed = spread(belief)
    found = believed + _PULL * evidence.clip(-0.5, 0.5) > 0
    return _without_crumbs(found, believed > 0), columns.start, rows.start


def _without_crumbs(found: np.ndarray, believed: np.ndarray) -> np.ndarray:
    """Undo the specks and pinholes that the colours have made."""
    least = _CRUMB * np.count_nonzero(found)
    for side in (True, False):
        numbers, count = ndimage.label(found == side)
        if count > 1:
            is_crumb = np.bincount(numbers.ravel()) < least
            is_crumb[0] = False
            if not side:  # the model's own holes stay, and so does what is open to the outside
                is_crumb[numbers[~believed]] = False
            found = found ^ is_crumb[numbers]
    return found
