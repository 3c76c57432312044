"""Images with other bands than red, green and blue: choosing them, and reading them. No torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.errors import UserError, plural, require
from lightning_plants.core.images import PAD, UnreadableImage, valid_pixels
from lightning_plants.core.samples import Sample, evenly
from lightning_plants.core.value_range import scaled

Bands = tuple[int, ...]  # counted from 1, as GIS programs do

RGB = 1, 2, 3
MOST_BANDS = 256
_LOOKED_AT = 8  # images, to tell whether their last band is alpha


class OtherBands(UnreadableImage):
    """An image whose bands are not those that a model was trained on."""


def checked_bands(given: Any) -> Bands | None:
    """A user's choice, as 4,1,2 or as a list."""
    if given is None:
        return None
    words = given if isinstance(given, list | tuple) else str(given).strip("[]() ").split(",")
    require(
        0 < len(words) <= MOST_BANDS and all(str(x).strip().isdecimal() and int(x) for x in words),
        f"--data.bands is {given}. Give the bands' numbers from 1, as 4,1,2.",
    )
    return tuple(map(int, words))


def data_bands(image: Image.Image) -> int:
    """How many bands an image from `load_image` has, without one that is alpha."""
    return image.info["stack"].data_bands if "stack" in image.info else 3


def cropped(image: Image.Image, window: tuple[int, int, int, int]) -> Image.Image:
    """An xyxy window of an image from `load_image`, with its further bands and its gaps."""
    part, (left, top, right, bottom) = image.crop(window), window
    part.info = dict(image.info)
    if stack := image.info.get("stack"):
        part.info["stack"] = stack._replace(samples=stack.samples[top:bottom, left:right])
    if (valid := valid_pixels(image)) is not None:
        part.info["valid"] = valid.crop(window)
    return part


def chosen_bands(samples: Sequence[Sample], asked: Bands | None) -> tuple[Bands | None, int | None]:
    """The bands that a model is shown, and how many the images have; None for plain colours."""
    counts = {sample.bands for sample in samples}
    if asked == RGB or (asked is None and (len(counts) > 1 or counts <= {1, 3})):
        return None, None
    count = max(data_bands(sample.load()) for sample in evenly(samples, _LOOKED_AT))
    if asked is None and count in (1, 3):
        return None, None
    least = min(samples, key=lambda sample: sample.bands)
    if max(asked or (count,)) > (held := min(count, least.bands)):
        raise UserError(
            f"--data.bands asks for band {max(asked or ())}, and {least.name} has {held}. "
            "Choose among those."
        )
    return asked or tuple(range(1, count + 1)), count


def planes(
    image: Image.Image, bands: Bands, count: int | None, name: str = "The image"
) -> list[Image.Image]:
    """The chosen bands of an image from `load_image`, from 0 to 255. Deep ones are floats."""
    if (held := data_bands(image)) != (count or held) or held < max(bands):
        raise OtherBands(
            f"{name} has {plural(held, 'band')}, and the model was trained on images with {count}, "
            f"of which it reads {','.join(map(str, bands))}. Give images like those."
        )
    if (stack := image.info.get("stack")) is None:
        return [image.getchannel(band - 1) for band in bands]
    valid, value_range, chosen = valid_pixels(image), image.info.get("value_range"), []
    for band in bands:
        values = stack.samples[..., band - 1]
        values = scaled(values, value_range) if value_range else values
        if valid is not None:
            values = np.where(np.asarray(valid), values, values.dtype.type(PAD))
        chosen.append(Image.fromarray(values))
    return chosen
