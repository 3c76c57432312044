"""Photos and figures as they stand in a page."""

import base64
import io

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageColor

from lightning_plants.core.images import load_image, within
from lightning_plants.core.samples import Sample

COLOURS = ("#ffd400", "#ff5ecb", "#35d0ff", "#ff7a1a", "#ffffff", "#b18cff", "#ff4040", "#5cffb0")


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def image_url(image: Image.Image, kind: str = "jpeg") -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=85)
    return data_url(file.getvalue(), f"image/{kind}")


def photo(sample: Sample, side: int) -> Image.Image:
    image, _ = load_image(sample.source(), within(side))
    image.thumbnail((side, side))
    return image


def tinted(picture: Image.Image, numbers: np.ndarray) -> Image.Image:
    """The picture, with each pixel that has a number from 1 up in that number's colour."""
    colours = np.array([ImageColor.getrgb(colour) for colour in COLOURS])[
        (numbers.astype(int) - 1) % len(COLOURS)
    ]
    pixels = np.asarray(picture)
    mixed = np.where(numbers[..., None] > 0, 0.45 * pixels + 0.55 * colours, pixels)
    return Image.fromarray(mixed.astype(np.uint8))


def figure_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return data_url(svg.getvalue(), "image/svg+xml")
