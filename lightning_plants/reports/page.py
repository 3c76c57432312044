"""Sections as one HTML file that opens offline, with each figure and table saved beside it."""

import base64
import io
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from lightning_plants.core.errors import first_line
from lightning_plants.core.system.files import write_bytes, write_text
from lightning_plants.core.tables import shown, write_csv
from lightning_plants.reports.blocks import Block, Gallery, Plot, Sections, Table, Text
from lightning_plants.reports.plots import style

log = logging.getLogger(__name__)

FIGURES, TABLES = "figures", "tables"
_MOST_ROWS = 60  # of a table on the page


def write_page(path: Path, title: str, sections: Sections, names: Iterable[str]) -> list[Path]:
    """Write a page, and return its plots' PNG files. A part that fails is named and left out.

    `names` are the users' words that the plots show, for which a font is sought.
    """
    filled: dict[str, list[tuple[str, Block, Any]]] = {}
    with style(names):
        for heading, makers in sections.items():
            blocks = filled[heading] = []
            for make in makers:
                try:
                    for block in make():
                        blocks.append((type(block).__name__, block, _save(block, path.parent)))
                except Exception as error:
                    message = f"Part of '{heading}' could not be drawn: {first_line(error)}"
                    log.warning("%s (%s)", message, type(error).__name__)
                    blocks.append(("Text", Text(message, is_warning=True), None))
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["shown"] = shown
    filled = {heading: blocks for heading, blocks in filled.items() if blocks}
    page = pages.get_template("page.html").render(title=title, sections=filled, most=_MOST_ROWS)
    write_text(path, page)
    plots = (b for blocks in filled.values() for _, b, _ in blocks if isinstance(b, Plot))
    return [path.parent / FIGURES / f"{plot.name}.png" for plot in plots]


def _save(block: Block, folder: Path) -> Any:
    """Write its files, and return its pictures as the page holds them."""
    if isinstance(block, Table):
        write_csv(folder / TABLES / f"{block.name}.csv", [block.titles, *block.rows])
    elif isinstance(block, Plot):
        for kind, metadata in (("png", None), ("svg", {"Date": None})):
            block.figure.savefig(file := io.BytesIO(), format=kind, dpi=150, metadata=metadata)
            write_bytes(folder / FIGURES / f"{block.name}.{kind}", file.getvalue())
            block.figure.set_layout_engine("none")  # it is laid out by now
        return _data_url(file.getvalue(), "svg+xml")
    elif isinstance(block, Gallery):
        for number, item in enumerate(block.items, 1):
            joined = _encoded(side_by_side(list(item.pictures.values())), "png", compress_level=1)
            write_bytes(folder / FIGURES / f"{block.name}_{number}.png", joined)
        return [
            [
                _data_url(_encoded(picture, "jpeg", quality=85), "jpeg")
                for picture in item.pictures.values()
            ]
            for item in block.items
        ]
    return None


def side_by_side(pictures: list[Image.Image], gap: int = 4) -> Image.Image:
    size = (
        sum(picture.width + gap for picture in pictures) - gap,
        max(picture.height for picture in pictures),
    )
    joined, left = Image.new("RGB", size, "white"), 0
    for picture in pictures:
        joined.paste(picture, (left, 0))
        left += picture.width + gap
    return joined


def _encoded(picture: Image.Image, kind: str, **options: Any) -> bytes:
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
