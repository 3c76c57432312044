"""Frames of a green wall, for the water-deficit cascade: sharp or blurred, with dry plants."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from lightning_plants.datamodules.synthetic.painting import FINE, ink, light, points
from lightning_plants.datamodules.synthetic.plants import SPECIES, foliage_colour

_ROWS = 6  # of pots, across the frame


@dataclass(frozen=True)
class Wall:
    """A frame of a green wall and its ground truth."""

    image: Image.Image
    greenery: np.ndarray  # (P, 2): the outline of the planted part
    dry_boxes: np.ndarray  # (N, 4) xyxy


def draw_wall(seed: int | Sequence[int], size: int = 128, blurred: bool = False) -> Wall:
    """A planted panel on plaster. Stains beside it have the dry plants' colours."""
    rng = np.random.default_rng(seed)
    side = size * FINE
    picture = Image.new("RGB", (side, side), ink(rng.uniform(120, 200) + rng.uniform(-12, 12, 3)))
    pen = ImageDraw.Draw(picture)
    for centre in rng.random((int(rng.integers(4, 12)), 2)):
        radii = rng.uniform(0.02, 0.06, 2)
        pen.ellipse([*(centre - radii) * side, *(centre + radii) * side], ink(_dry_colour(rng)))
    corners = np.array([0, 1, 1 + 1j, 1j])
    inward = rng.uniform(0, 0.22, 4) + 1j * rng.uniform(0, 0.22, 4)
    outline = (
        corners + inward.real * (1 - 2 * corners.real) + 1j * inward.imag * (1 - 2 * corners.imag)
    )
    pen.polygon(points(outline * side), ink(foliage_colour(rng) * 0.35))

    def on_panel(across: float, down: float) -> complex:
        top, bottom = outline[[0, 3]] + across * (outline[[1, 2]] - outline[[0, 3]])
        return complex(top + down * (bottom - top))

    pots = (
        np.mgrid[:_ROWS, :_ROWS].reshape(2, -1).T + rng.uniform(0.4, 0.6, (_ROWS**2, 2))
    ) / _ROWS
    is_dry, boxes = np.sort(rng.random(len(pots)) < rng.uniform(0, 0.25)), []
    for place, dry in zip(rng.permutation(pots), is_dry, strict=True):  # dry ones are drawn on top
        colour, kind = _dry_colour(rng) if dry else foliage_colour(rng), rng.choice(list(SPECIES))
        leaves = on_panel(*place) + rng.uniform(0.06, 0.085) * np.array(SPECIES[kind](rng))
        for leaf in leaves:
            pen.polygon(points(leaf * side), ink(colour * rng.uniform(0.85, 1.15)))
        if dry:
            boxes.append(
                [leaves.real.min(), leaves.imag.min(), leaves.real.max(), leaves.imag.max()]
            )
    picture = picture.reduce(FINE)
    if blurred:  # out of focus, or shaken along one axis
        picture = picture.filter(
            ImageFilter.GaussianBlur(
                tuple(rng.permutation(rng.uniform((1.2, 0.4), 3)) * size / 128)
            )
        )
    greenery = np.column_stack([outline.real, outline.imag]) * size
    return Wall(light(rng, picture), greenery, np.array(boxes).reshape(-1, 4).clip(0, 1) * size)


def _dry_colour(rng: np.random.Generator) -> np.ndarray:
    return np.array([175, 140, 70]) * rng.uniform(0.7, 1.1) + rng.uniform(-10, 10, 3)
