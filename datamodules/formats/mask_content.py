"""What a mask file holds, also where JPEG or a smooth resize has blurred its values."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from lightning_plants.core.errors import UserError
from lightning_plants.core.images import Size, open_image
from lightning_plants.core.samples import IGNORE
from lightning_plants.datamodules.folder import Fault, Folder
from lightning_plants.datamodules.shapes import channels, extent, mask_values, nearest_colours

_GREY = 0x010101
_APART = 40  # levels in some channel, by which the colours of a blurred mask's classes differ
_FLAT_PIXELS = 16  # that show a colour to be a class's, and no ripple
_MOST_STRAYS = 0.25  # the share of a blurred mask's pixels that may be far from every class


class Value(NamedTuple):
    """One value of one mask."""

    number: int | None  # its palette index or grey level
    colour: int  # 0xRRGGBB, or -1 in a mask of more than 8 bits
    pixels: int
    box: list[float]

    def key(self, by_colour: bool) -> int:
        """What a legend looks this value up by: its colour or its number."""
        return self.colour if by_colour or self.number is None else self.number


class MaskContent(NamedTuple):
    """A mask file's size and the values that occur in it."""

    file: str
    size: Size
    values: list[Value]
    is_blurred: bool = False  # until it is snapped, its values are then its flat colours alone


def open_mask(folder: Folder, file: str) -> tuple[Image.Image, np.ndarray]:
    """The upright picture, and each pixel's index or, where it has none, its colour."""
    with open_image(folder.root / file) as opened:
        picture = ImageOps.exif_transpose(opened)
        picture.format = opened.format
    return picture, mask_values(picture, by_colour=picture.mode[0] not in "IFP")


def read_content(folder: Folder, file: str, colours: Sequence[int] = ()) -> MaskContent | UserError:
    """The values in a mask. With `colours`, each pixel is first given the nearest of them."""
    try:
        picture, pixels = open_mask(folder, file)
    except UserError as error:
        return error
    is_wide, has_palette = picture.mode[0] in "IF", picture.mode == "P"
    smoothed = Fault(
        f"{file} has too many different values, so it was smoothed or is no mask. Save it with "
        "one value for each class, resized by nearest neighbour."
    )
    if colours:
        snapped = nearest_colours(pixels, colours)
        if (abs(channels(snapped) - channels(pixels)).max(-1) > _APART).mean() > _MOST_STRAYS:
            return smoothed
        pixels = snapped
    values, firsts, counts = np.unique(pixels, return_index=True, return_counts=True)
    if not (colours or is_wide or has_palette):
        is_jpeg = picture.format in ("JPEG", "MPO")
        if is_jpeg or (
            len(values) > 6 and (2 * _flat_counts(pixels, values) < counts).mean() > 0.6
        ):
            return MaskContent(file, picture.size, _even_colours(pixels), is_blurred=True)
    if len(values) > IGNORE:
        return smoothed
    rgb = mask_values(picture, True).ravel()[firsts] if has_palette else values
    result = []
    for value, colour, count in zip(values.tolist(), rgb.tolist(), counts.tolist(), strict=True):
        grey = colour & 255 if colour == (colour & 255) * _GREY else None
        index = value if is_wide or has_palette else grey
        result.append(Value(index, -1 if is_wide else colour, count, extent(pixels == value)))
    return MaskContent(file, picture.size, result, bool(colours))


def _flat_counts(pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many pixels of each value have that value to their right and below them too."""
    corner = pixels[:-1, :-1]
    flat = corner[(corner == pixels[1:, :-1]) & (corner == pixels[:-1, 1:])]
    return np.bincount(values.searchsorted(flat), minlength=len(values))


def _even_colours(pixels: np.ndarray) -> list[Value]:
    """The colours of a blurred mask's even areas, rounded, with their numbers of pixels."""
    rgb = channels(pixels)
    corner = rgb[:-1, :-1]
    steps = np.maximum(abs(corner - rgb[1:, :-1]), abs(corner - rgb[:-1, 1:])).max(2)
    rounded = ((corner[steps <= 4] + 4) // 8 * 8).clip(max=255) @ (1 << 16, 1 << 8, 1)
    colours, counts = (x.tolist() for x in np.unique(rounded, return_counts=True))
    return [
        Value(None, c, n, []) for c, n in zip(colours, counts, strict=True) if n >= _FLAT_PIXELS
    ]


def class_colours(masks: Iterable[MaskContent], known: Iterable[int] = ()) -> list[int]:
    """The colours that blurred masks had: the `known` ones, and the commonest that stand apart."""
    counts: Counter[int] = Counter()
    for mask in masks:
        counts.update({value.colour: value.pixels for value in mask.values if value.colour >= 0})
    colours = list(known)
    for colour, _ in counts.most_common(4096):
        rgb = channels(np.array(colour))
        if not colours or abs(channels(np.array(colours)) - rgb).max(1).min() > _APART:
            # JPEG moves even a flat colour a little, and tools paint at 0, 128 and 255.
            for level in (0, 128, 255):
                rgb[abs(rgb - level) <= 8] = level
            colours.append(int(rgb @ (1 << 16, 1 << 8, 1)))
    return colours
