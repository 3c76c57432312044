"""The lines of a YOLO label file: boxes, polygons and oriented boxes, as shares of the image."""

import math
from typing import NamedTuple

import numpy as np

from lightning_plants.datamodules.formats.source import MAX_CLASSES, enclosing_box

_OVERHANG = 0.5  # tools let a box reach past the edge; beyond this the unit must be wrong


class Row(NamedTuple):
    """One parsed line, in shares of the image's size."""

    label: int
    box: list[float]  # xyxy
    outline: np.ndarray | None = None  # (P, 2)
    has_score: bool = False


def row_text(line: str) -> str:
    """A line without its comment and padding; empty if it holds no object."""
    return line.partition("#")[0].strip(" \t,;\ufeff\xa0\x1a")


def numbers_in(line: str) -> list[float]:
    """The numbers of a line that spaces, tabs, commas or semicolons separate."""
    words = line.replace(";", " ").replace('"', " ").split()
    if len(words) < 5:
        words = line.replace('"', " ").replace(",", " ").split()
    try:
        # Between separators a comma is a decimal mark: these numbers have no thousands.
        return [float(word.rstrip(",").replace(",", ".")) for word in words if word.strip(",")]
    except ValueError:
        raise ValueError("it holds something other than numbers") from None


def parse_row(line: str, has_keypoints: bool = False) -> Row:
    """Parse one line of a label file. Raises a ValueError that says what is wrong."""
    label, *values = numbers_in(line) or [math.nan]
    if not math.isfinite(label + sum(values)):
        raise ValueError("it holds something other than numbers")
    if not (label.is_integer() and 0 <= label < MAX_CLASSES):
        raise ValueError(f"its class is not a whole number from 0 to {MAX_CLASSES - 1}")
    values = values[:4] if has_keypoints else values
    is_box = len(values) == 4 or (len(values) == 5 and 0 <= values[4] <= 1)
    if not is_box and (len(values) < 6 or len(values) % 2):
        raise ValueError(f"it has {len(values) + 1} numbers")
    if min(values) < -_OVERHANG or max(values) > 1 + _OVERHANG:
        raise ValueError("its coordinates are not from 0 to 1, and may be pixels")
    if not is_box:
        outline = np.array(values, np.float32).reshape(-1, 2)
        return Row(int(label), enclosing_box(outline), outline)
    x, y, width, height = values[:4]
    if min(width, height) < 0:
        raise ValueError("its width or height is negative")
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return Row(int(label), box, has_score=len(values) == 5)
