"""The traits of the outlines on one photo, as `measure` gives them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lightning_plants.app.labels import Shape
from lightning_plants.core.errors import require
from lightning_plants.inference.frames import Frame
from lightning_plants.measuring.photo import Gauge, Item
from lightning_plants.measuring.regions import of_shape
from lightning_plants.measuring.scales import length_in_mm, read_scale
from lightning_plants.measuring.tally import Quantity
from lightning_plants.measuring.traits import TRAITS


def drawn_scale(line: Sequence[float], length: str) -> str:
    """The `--scale` that a line of a typed length gives."""
    mm, pixels = length_in_mm(length) or 0, math.dist(line[:2], line[2:])
    require(mm > 0, f"'{length}' is no length. Give one with its unit, as 50 mm.")
    require(pixels >= 5, "That line is too short for a scale. Zoom in, or draw a longer one.")
    return f"{mm / pixels:.6g}mm/px"


def traits_table(frame: Frame, shapes: Sequence[Shape], scale: str | None) -> list[list[Any]]:
    """The titles, and a row for each outlined object."""
    outlined = [shape for shape in shapes if shape.outlines]
    require(bool(outlined), "This photo has no outlines. Draw some, or outline its boxes.")

    def find(photo: Any) -> Any:
        return [of_shape(list(map(np.array, x.outlines)), photo.size, x.name) for x in outlined]

    gauge = Gauge(read_scale(scale))
    measured = gauge(Item(frame, find))
    require(not measured.error, f"It cannot be measured, as {measured.error}.")
    titles = [Quantity(*trait).column(gauge.scale.unit) for trait in TRAITS.items()]
    rows = [
        [region.name, *(float(f"{x:.5g}") for x in own), bool(is_cut), *figure.centre.round(1)]
        for region, own, is_cut, figure in zip(
            measured.regions, measured.traits, measured.is_cut, measured.figures, strict=True
        )
    ]
    return [["class", *titles, "cut_by_edge", "x", "y"], *rows]
