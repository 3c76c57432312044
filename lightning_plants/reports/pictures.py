"""Photos and figures as they stand in a page."""

import base64
import io

from matplotlib.figure import Figure
from PIL import Image

from lightning_plants.core.images import load_image, within
from lightning_plants.core.samples import Sample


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


def figure_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return data_url(svg.getvalue(), "image/svg+xml")
