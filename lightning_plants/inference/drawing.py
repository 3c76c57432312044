"""Drawing on photos: boxes, masks, heat maps and legends."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from lightning_plants.core.images import Size, within
from lightning_plants.inference.frames import Frame

COLOURS = ("#ffd400", "#ff5ecb", "#35d0ff", "#ff7a1a", "#ffffff", "#b18cff", "#ff4040", "#5cffb0")
DRAWN_SIDE = 2048  # the most pixels along a drawn photo
_CAPTIONED = 40  # more captions would hide the objects
_SMALLEST = 512  # a picture's long side, for letters to be legible on it

Legend = list[tuple[str, str]]  # lines of text, each with its colour


def palette() -> list[int]:
    """The palette of an 8-bit label image: black for 0, then the colours in turn."""
    colours = (ImageColor.getrgb(COLOURS[i % len(COLOURS)]) for i in range(255))
    return [0, 0, 0, *(value for colour in colours for value in colour)]


@lru_cache(256)
def font_file(letters: frozenset[str]) -> str:
    """The installed font that has most of these letters; matplotlib's own if that will do."""
    from matplotlib import font_manager

    def lacking(file: str) -> int:
        font = font_manager.get_font(file)
        return sum(not font.get_char_index(ord(letter)) for letter in letters if letter > " ")

    usual = str(font_manager.findfont("DejaVu Sans"))
    others = (font.fname for font in font_manager.fontManager.ttflist if "Last" not in font.name)
    return min([usual, *sorted(others)], key=lacking) if lacking(usual) else usual


def _font(text: str, height: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(frozenset(x for x in text if not x.isascii())), height)


def picture_of(frame: Frame, side: int) -> Image.Image:
    """Decode a copy to draw on, with a long side of at most `side`."""
    image, size = frame.load(within(side))
    side = max(min(max(size), side), min(_SMALLEST, side))
    return image.resize(within(side)(size), Image.Resampling.BILINEAR)


def tinted(picture: Image.Image, numbers: np.ndarray) -> Image.Image:
    """The picture, with each pixel that has a number from 1 up in that number's colour."""
    cycled = np.where(numbers > 0, (numbers.astype(np.int32) - 1) % len(COLOURS) + 1, 0)
    colours = Image.fromarray(cycled.astype(np.uint8)).resize(
        picture.size, Image.Resampling.NEAREST
    )
    cover = colours.point(lambda number: 130 * (number > 0))
    colours.putpalette(palette())
    return Image.composite(colours.convert("RGB"), picture, cover)


def heat_colours(values: np.ndarray) -> Image.Image:
    """(H, W) from 0 to 1, from dark to bright."""
    from matplotlib import colormaps

    return Image.fromarray(colormaps["inferno"](values.clip(0, 1), bytes=True)[..., :3])


def heat_over(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    smooth = Image.fromarray(heat.astype(np.float32)).resize(picture.size, Image.Resampling.BICUBIC)
    return Image.blend(picture, heat_colours(np.asarray(smooth)), 0.55)


def draw_boxes(
    picture: Image.Image,
    size: Size,
    boxes: np.ndarray,
    colours: Sequence[str],
    captions: Sequence[str] = (),
    width: int = 0,
) -> None:
    """Boxes in the pixels of a photo of `size`, the first on top."""
    scaled, pen = boxes * np.divide(picture.size * 2, size * 2), ImageDraw.Draw(picture)
    usual = float(np.median(scaled[:, 2:] - scaled[:, :2])) if len(boxes) else 0
    width = width or max(1, round(min(max(picture.size) / 350, usual / 10)))
    for box, colour in zip(scaled[::-1].tolist(), colours[::-1], strict=True):
        pen.rectangle(box, outline=colour, width=width)
    if 0 < len(captions) <= _CAPTIONED:
        height = max(11, max(picture.size) // 55)
        font = _font("".join(captions), height)
        for (x, y, _, _), colour, text in zip(scaled.tolist(), colours, captions, strict=True):
            place = min(x, picture.width - font.getlength(text)), max(y - 1.25 * height, 0)
            pen.text(place, text, colour, font, stroke_width=1 + height // 16, stroke_fill="black")


def draw_points(
    picture: Image.Image, size: Size, points: np.ndarray, colours: Sequence[str]
) -> None:
    """Dots at (N, 2) points, in the pixels of a photo of `size`."""
    room = (picture.width * picture.height / max(1, len(points))) ** 0.5
    pen, radius = ImageDraw.Draw(picture), max(1.5, min(max(picture.size) / 130, room / 8))
    for xy, colour in zip((points * np.divide(picture.size, size)).tolist(), colours, strict=True):
        pen.circle(xy, radius, colour, "black" if radius > 2.5 else None)


def draw_lines(picture: Image.Image, lines: Legend, is_ascii: bool = False) -> None:
    """Lines of text, each with its colour, in the top left corner.

    Pillow's own font does for text that `is_ascii`, and spares the search for one.
    """
    height, pen = max(12, max(picture.size) // 40), ImageDraw.Draw(picture, "RGBA")
    letters = "".join(text for text, _ in lines)
    font = ImageFont.load_default(height) if is_ascii else _font(letters, height)
    for row, (text, colour) in enumerate(lines):
        top, step = row * round(1.4 * height), round(1.4 * height)
        pen.rectangle((0, top, font.getlength(text) + 0.6 * height, top + step - 1), "#000000b0")
        pen.text((0.3 * height, top + 0.1 * height), text, colour, font)


def colour_of(label: int) -> str:
    return COLOURS[label % len(COLOURS)]
