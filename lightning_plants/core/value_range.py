"""The values that stand for black and white in images of more than 8 bits. It needs no torch.

A data set, and a job of predictions, has one range. No image is scaled by its own values.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from lightning_plants.core.errors import require

ValueRange = tuple[float, float]  # black, white

_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_STRAY_SHARE, _STRAY_SAMPLES = 0.0025, 12  # as hot pixels, or a hot column, make up
_LOOKED_AT = 1 << 20  # pixels of an image
_OVERSHOOT = 2  # a reflectance may pass 1, and is still on the scale of 0 to 1
_DARK_IMAGES, _DARK_RATIO = 4, 16


class Span(NamedTuple):
    """The least and the greatest value of some deep images, without stray pixels."""

    low: float
    high: float
    is_float: bool
    images: int = 1

    @classmethod
    def of(cls, samples: np.ndarray, valid: np.ndarray | None) -> Span:
        """That of one image's (H, W, C) samples, where they are `valid`."""
        step = math.ceil(math.sqrt(samples[..., 0].size / _LOOKED_AT))
        values = samples[::step, ::step]
        values = (values if valid is None else values[valid[::step, ::step]]).ravel()
        is_float = values.dtype.kind in "fb"
        if not is_float:  # the top of the type often fills a corner, and proves nothing
            values = values[values < np.iinfo(values.dtype).max]
        if not values.size:
            return cls(0, 0, is_float)
        strays = min(max(_STRAY_SAMPLES, int(_STRAY_SHARE * values.size)), values.size // 8)
        ends = strays, values.size - 1 - strays
        low, high = np.partition(values.astype(np.float64), ends)[list(ends)].tolist()
        return cls(low, high, is_float)

    @classmethod
    def joined(cls, spans: Iterable[Span | None]) -> Span | None:
        """That of all the images; None if there are none."""
        if not (known := [span for span in spans if span]):
            return None
        lows, highs, are_floats, images = zip(*known, strict=True)
        return cls(min(lows), max(highs), all(are_floats), sum(images))

    @property
    def value_range(self) -> ValueRange:
        """The smallest usual range that holds it."""
        is_unit = self.is_float and max(self.high, -self.low) < _OVERSHOOT
        white = 1 if is_unit else next((w for w in _WHITES if self.high <= w), math.ceil(self.high))
        if self.low >= -0.1 * (white if is_unit else self.high):  # as noise about black is
            return 0, white
        return (-1, 1) if is_unit else (math.floor(self.low), math.ceil(self.high))


def checked_range(value: Any, option: str) -> ValueRange | None:
    """A user's range, given as black and white or as white alone."""
    if value is None:
        return None
    pair = value if isinstance(value, list | tuple) else (0, value)
    are_numbers = len(pair) == 2 and all(isinstance(x, int | float) for x in pair)
    require(
        are_numbers and -math.inf < pair[0] < pair[1] < math.inf,
        f"{option} is {value}. Give the value of white, as 4095; or black and white, as [-1, 1].",
    )
    return pair[0], pair[1]


def described(value_range: ValueRange) -> str:
    """A range for a message, as `0 to 4095`."""
    return "{:g} to {:g}".format(*value_range)


def range_for_model(
    trained: ValueRange | None, span: Span, option: str
) -> tuple[ValueRange, str | None]:
    """The range in which a trained model reads some deep images, and a note if it is in doubt.

    Dark images keep the model's range. They are taken to be of a smaller depth only where they
    fill that depth to its top, or where several would all be nearly black.
    """
    found = span.value_range
    if trained is None:
        chosen, known = found, "knows no range for images of more than 8 bits"
    else:
        chosen, known = trained, f"was trained on values from {described(trained)}"
        (black, white), slack = trained, 0.1 * (trained[1] - trained[0])
        overflows = span.low < black - slack or span.high > white + slack
        if not overflows and (found[1] >= white or (black != 0 and found[1] > 1)):
            return trained, None
        fills = span.high >= 0.97 * found[1] or found[1] == 1
        are_black = span.images >= _DARK_IMAGES and _DARK_RATIO * found[1] <= white
        if overflows or fills or are_black:
            chosen = found
    return chosen, (
        f"The model {known}. These hold {span.low:g} to {span.high:g}, and are read as "
        f"{described(chosen)}; {option} sets their range"
    )


def scaled(samples: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """Scale samples so that the range runs from 0 to 255, in float32, and clip the rest."""
    black, white = value_range
    values = np.nan_to_num(samples.astype(np.float32), copy=False).clip(black, white)
    return (values - black) * (255 / (white - black))


def to_8_bit(samples: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """Likewise, as bytes."""
    return scaled(samples, value_range).round().astype(np.uint8)
