"""Objects on a plain background, as on a scanner or a light table, found without a model."""

import itertools
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageChops
from scipy import ndimage

from lightning_plants.core.images import valid_pixels, within
from lightning_plants.measuring.regions import Region, pieces
from lightning_plants.measuring.scales import Unmeasurable

OBJECT = "object"  # the class of what is found

_COARSE = 160  # px, along the copy that the background is fitted on
_GAINS = (1, 2, 2)  # of Y, Cb and Cr: a shadow changes the first alone
_ALIKE = 14  # the contrast up to which a pixel is surely background
_FAINTEST = 32  # the contrast from which it may be an object's
_LEAST_PLAIN, _LEAST_PLAIN_RIM = 0.2, 0.55  # shares of the photo, and of its rim
_RIM = 0.04  # of the short side: as far as a scanner's shadow reaches
_DUST, _LEAST_PIXELS = 0.02, 12  # of the typical object's area; and at the least


class NotPlain(Unmeasurable):
    def __init__(self) -> None:
        super().__init__("its background is not plain")


def background(photo: Image.Image) -> Image.Image:
    """The photo without its objects, small and in YCbCr: a smooth surface, for uneven light."""
    small = photo.resize(within(_COARSE)(photo.size), Image.Resampling.BOX).convert("YCbCr")
    colours = np.asarray(small, np.float32).reshape(-1, 3)
    x, y = (axis.ravel() for axis in np.meshgrid(*(np.linspace(-1, 1, n) for n in small.size)))
    rim = abs(np.maximum(abs(x), abs(y)) - 0.88) < 0.08
    if rim.sum() < 20:
        raise NotPlain
    fitted = np.median(colours[rim], 0)
    # It grows from the rim's usual colour, and bends a little more in each round.
    for degree in (1, 2, 2, 3, 4, 4, 5, 5):
        is_near = (abs(colours - fitted) * _GAINS).max(1) < 1.5 * _ALIKE
        powers = itertools.product(range(degree + 1), repeat=2)
        terms = np.stack([x**i * y**j for i, j in powers if i + j <= degree], 1)
        known, damping = terms[is_near], np.diag([1e-6, *[1] * (terms.shape[1] - 1)])
        fitted = terms @ np.linalg.solve(
            known.T @ known + 0.05 * damping, known.T @ colours[is_near]
        )
    is_plain = (abs(colours - fitted) * _GAINS).max(1) < _ALIKE
    if is_plain.mean() < _LEAST_PLAIN or is_plain[rim].mean() < _LEAST_PLAIN_RIM:
        raise NotPlain
    surface = fitted.round().clip(0, 255).astype(np.uint8)
    return Image.frombytes("YCbCr", small.size, surface.tobytes())


def _contrast(photo: Image.Image) -> np.ndarray:
    """(H, W) uint8: how far each pixel's colour is from the background's there."""
    surface = background(photo).resize(photo.size, Image.Resampling.BILINEAR)
    bands = ImageChops.difference(photo.convert("YCbCr"), surface).split()
    gained = (
        band.point(lambda x, k=k: min(255, k * x)) for band, k in zip(bands, _GAINS, strict=True)
    )
    contrast = np.maximum.reduce([np.asarray(band) for band in gained])
    return contrast if (valid := valid_pixels(photo)) is None else contrast * np.asarray(valid)


def _shadow_depth(mask: np.ndarray, reach: int) -> int:
    """How many of a mask's first columns a border's shadow lies in: a long run that is thin."""
    thin = mask[:, :reach] & ~mask[:, reach, None]
    is_long = ndimage.minimum_filter1d(thin, max(2, len(mask) // 7), 0, mode="constant").any(0)
    return int(np.flatnonzero(is_long)[-1]) + 2 if is_long[: reach // 3 + 1].any() else 0


def _is_sliver(region: Region, box: tuple[int, ...], reach: int) -> bool:
    """Whether it is the tapering end of a shadow along one of the box's sides."""
    touches, (height, width) = np.equal(region.box, box), region.pixels.shape
    along_y = touches[0::2].any() and width < reach and height > 5 * width
    return bool(along_y or (touches[1::2].any() and height < reach and width > 5 * height))


def _at_half_contrast(rough: Region, contrast: np.ndarray) -> Iterator[Region]:
    """An edge lies halfway from the background's colour to the object's, which sheds shadows."""
    x1, y1, x2, y2 = rough.box
    own = contrast[y1:y2, x1:x2] * rough.pixels
    level = np.median(own[rough.pixels]) / 2
    numbers, _ = ndimage.label(own <= level)
    # A pale patch inside an object is no hole, unless the background shows through it.
    is_open = np.zeros(numbers.max() + 1, bool)
    is_open[numbers[own < max(_FAINTEST, level / 3)]] = True
    is_open[np.concatenate([numbers[0], numbers[-1], numbers[:, 0], numbers[:, -1]])] = True
    is_open[0] = False
    return pieces(~is_open[numbers], OBJECT, x1, y1)


def on_plain_background(photo: Image.Image) -> tuple[list[Region], tuple[int, int, int, int]]:
    """All that stands out, dust too, and the xyxy part of the photo that lies inside any shadow."""
    contrast = _contrast(photo)
    mask, reach = contrast >= _FAINTEST, max(1, round(_RIM * min(photo.size)))
    sides = mask, mask.T, mask[:, ::-1], mask.T[:, ::-1]
    left, top, right, bottom = (_shadow_depth(side, reach) for side in sides)
    box = left, top, photo.width - right, photo.height - bottom
    found = [
        region
        for rough in pieces(mask[top : box[3], left : box[2]], OBJECT, left, top)
        if rough.pixels.size >= _LEAST_PIXELS
        for region in _at_half_contrast(rough, contrast)
        if not _is_sliver(region, box, reach)
    ]
    return found, box


def dust_limit(regions: list[Region], photo: Image.Image) -> float:
    """The pixels under which a piece is dust, beside the photo's other pieces."""
    areas = np.sort([np.count_nonzero(region.pixels) for region in regions])
    if not len(areas):
        return _LEAST_PIXELS
    typical = areas[areas.cumsum().searchsorted(areas.sum() / 2)]  # that of the median pixel
    # Tiny seeds are many and alike. Dust alone, on an empty scan, is few or of every size.
    alike = np.count_nonzero((areas > typical / 1.5) & (areas < typical * 1.5))
    is_blank = typical < (max(photo.size) / 80) ** 2 and alike < max(10, len(areas) / 3)
    return np.inf if is_blank else max(_LEAST_PIXELS, _DUST * typical)
