"""One generator for classes, boxes, instance masks and semantic masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from lightning_plants.datamodules.synthetic.painting import FINE, ink, light, points
from lightning_plants.datamodules.synthetic.plants import SPECIES, foliage_colour, leaf

CLASS_NAMES = tuple(SPECIES)
_EMPTY_SHARE = 0.08


@dataclass(frozen=True)
class Scene:
    """A picture and its ground truth. Masks and boxes cover the visible part of each plant."""

    image: Image.Image
    labels: np.ndarray  # (N,)
    instances: np.ndarray  # (H, W) uint8: 0 for the ground, otherwise the plant's index + 1

    @property
    def semantic(self) -> np.ndarray:
        """(H, W) uint8: 0 for the ground, otherwise the label + 1."""
        return np.append(0, self.labels + 1).astype(np.uint8)[self.instances]

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) xyxy."""
        pixels = (np.nonzero(self.instances == index + 1) for index in range(len(self.labels)))
        corners = [(x.min(), y.min(), x.max() + 1, y.max() + 1) for y, x in pixels]
        return np.array(corners, np.float32).reshape(-1, 4)


def draw_scene(seed: int | Sequence[int], size: int = 128, species: int | None = None) -> Scene:
    """Up to six plants among stones, straw and leaves; with a `species`, a close-up of one."""
    rng = np.random.default_rng(seed)
    side = size * FINE
    picture, owners = _ground(rng, side), Image.new("L", (side, side))
    pen, owner_pen = ImageDraw.Draw(picture), ImageDraw.Draw(owners)
    _litter(rng, pen, side)
    if species is None:
        places = _places(rng, 0 if rng.random() < _EMPTY_SHARE else int(rng.integers(1, 7)))
        labels = rng.integers(len(SPECIES), size=len(places))
    else:
        places = [(complex(*rng.uniform(0.4, 0.6, 2)), rng.uniform(0.3, 0.48))]
        labels = np.array([species])
    for index, ((centre, radius), label) in enumerate(zip(places, labels, strict=True)):
        colour = foliage_colour(rng)
        for outline in SPECIES[CLASS_NAMES[label]](rng):
            corners = points((centre + radius * outline) * side)
            pen.polygon(corners, ink(colour * rng.uniform(0.85, 1.15)))
            owner_pen.polygon(corners, index + 1)
    instances = np.asarray(owners.resize((size, size), Image.Resampling.NEAREST))
    return Scene(light(rng, picture.reduce(FINE)), labels, instances)


def _places(rng: np.random.Generator, count: int) -> list[tuple[complex, float]]:
    """Centres and radii, as shares of the side. Plants overlap, but none hides another whole."""
    places: list[tuple[complex, float]] = []
    for _ in range(count * 4):
        centre, radius = complex(*rng.uniform(0.1, 0.9, 2)), rng.uniform(0.1, 0.2)
        if len(places) < count and all(abs(centre - c) > 0.75 * (radius + r) for c, r in places):
            places.append((centre, radius))
    return places


def _ground(rng: np.random.Generator, side: int) -> Image.Image:
    soil = np.array([105, 80, 58]) * rng.uniform(0.7, 1.2) + rng.uniform(-8, 8, 3)
    clods = rng.normal(0, 7, (24, 24, 1)) + rng.normal(0, 7, (6, 6, 1)).repeat(4, 0).repeat(4, 1)
    coarse = Image.fromarray((soil + clods).clip(0, 255).astype(np.uint8))
    return coarse.resize((side, side), Image.Resampling.BILINEAR)


def _litter(rng: np.random.Generator, pen: ImageDraw.ImageDraw, side: int) -> None:
    for _ in range(rng.integers(3, 12)):
        stone = rng.uniform(0.02, 0.07), rng.uniform(0.02, 0.05), np.full(3, rng.uniform(90, 170))
        straw = rng.uniform(0.1, 0.3), 0.008, np.array([190, 170, 110]) * rng.uniform(0.7, 1.1)
        fallen_leaf = rng.uniform(0.04, 0.09), 0.03, foliage_colour(rng)
        length, width, colour = (stone, straw, fallen_leaf)[rng.integers(3)]
        outline = complex(*rng.random(2)) + leaf(length / 2, length, width, rng.uniform(0, np.pi))
        pen.polygon(points(outline * side), ink(colour))
