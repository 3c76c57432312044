"""A measured photo with its outlines, axes, numbers and scale, for a user to check."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lightning_plants.inference.drawing import DRAWN_SIDE, draw_lines, picture_of
from lightning_plants.measuring.photo import Measured
from lightning_plants.measuring.traits import rings_of

_WHOLE, _CUT, _PART, _LENGTH, _WIDTH = "#ffd400", "#ff4040", "#ff5ecb", "#35d0ff", "#5cffb0"
_LEGIBLE = 9  # px, the smallest digits


def drawn(photo: Measured, unit: str) -> Image.Image:
    picture = picture_of(photo.frame, DRAWN_SIDE)
    zoom, pen = picture.width / photo.size[0], ImageDraw.Draw(picture)
    sides = [min(region.pixels.shape) * zoom for region in photo.regions]
    usual = float(np.median(sides or [100]))
    width = max(1, round(min(max(picture.size) / 500, usual / 20)))

    def line(points: np.ndarray, colour: str) -> None:
        pen.line((points * zoom - 0.5).ravel().tolist(), colour, width)

    for region, figure, is_cut in zip(photo.regions, photo.figures, photo.is_cut, strict=True):
        line(figure.axes[:2], _LENGTH)
        line(figure.axes[2:], _WIDTH)
        for ring in figure.rings:
            line(ring, _CUT if is_cut else _WHOLE)
        for ring in (ring for part in region.inner for ring in rings_of(part)):
            line(ring, _PART)
    if (height := round(min(max(picture.size) / 35, usual * 0.7))) >= _LEGIBLE:
        font = ImageFont.load_default(height)
        for number, (figure, side) in enumerate(zip(photo.figures, sides, strict=True), 1):
            place = figure.centre * zoom + (side < 5 * height) * (side / 2 + height / 3)
            pen.text(
                tuple(place), str(number), "white", font, "mm", stroke_width=2, stroke_fill="black"
            )
    if photo.plane.card is not None:
        line(photo.plane.card[[0, 1, 2, 3, 0]], _PART)
    _draw_bar(picture, photo, unit)
    legend = [(f"objects: {len(photo.regions)}", _WHOLE)]
    legend += [(f"cut by the edge: {photo.is_cut.sum()}", _CUT)] if photo.is_cut.any() else []
    draw_lines(picture, legend, is_ascii=True)
    return picture


def _draw_bar(picture: Image.Image, photo: Measured, unit: str) -> None:
    """A bar of a round length, in the bottom left corner and true for that place."""
    pixel = photo.pixel_at(np.multiply(photo.size, (0.1, 0.97))) * photo.size[0] / picture.width
    longest = pixel * picture.width / 4
    decade = 10 ** math.floor(math.log10(longest))
    length = decade * max(step for step in (1, 2, 5) if step * decade <= longest * 1.001)
    height, pen = max(12, max(picture.size) // 45), ImageDraw.Draw(picture, "RGBA")
    font, text, x, y = (
        ImageFont.load_default(height),
        f"{length:g} {unit}",
        height / 2,
        picture.height - height / 2,
    )
    right = x + max(length / pixel, font.getlength(text))
    pen.rectangle((0, y - 2 * height, right + x, picture.height), "#000000b0")
    pen.rectangle((x, y - height / 4, x + length / pixel, y), "white")
    pen.text((x, y - 1.6 * height), text, "white", font)
