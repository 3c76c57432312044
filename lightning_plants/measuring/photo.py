"""Measuring one photo, from whatever outlines its objects."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from lightning_plants.core.images import Size, UnreadableImage, valid_pixels
from lightning_plants.inference.frames import Frame
from lightning_plants.measuring import plain
from lightning_plants.measuring.regions import Outlines, Region, objects_in
from lightning_plants.measuring.scales import Plane, Scale, Unmeasurable
from lightning_plants.measuring.traits import TRAITS, Figure, colours_of, figure_of, mapped

Finder = Callable[[Image.Image], Outlines]  # from a photo at its full size


class Item(NamedTuple):
    """A photo to measure. With no finder, its objects lie on a plain background."""

    frame: Frame
    find: Finder | None = None
    error: str | None = None


@dataclass(frozen=True)
class Measured:
    """A photo's objects and their traits; or, with none, why it was not measured."""

    frame: Frame
    error: str | None = None
    size: Size = (0, 0)
    plane: Plane = field(default_factory=Plane)
    regions: Sequence[Region] = ()
    figures: Sequence[Figure] = ()
    traits: np.ndarray = field(default_factory=lambda: np.zeros((0, len(TRAITS))))
    is_cut: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # by the photo's edge
    specks: int = 0  # that were too small to count

    def trait(self, name: str) -> np.ndarray:
        return self.traits[:, list(TRAITS).index(name)]

    def pixel_at(self, point: np.ndarray) -> float:
        """The side of the pixel at this point, in the units of the traits."""
        origin, *steps = mapped(point + np.array([(0, 0), (1, 0), (0, 1)]), self.plane.to_units)
        return math.sqrt(abs(np.linalg.det(np.subtract(steps, origin))))

    @property
    def pixel(self) -> float:
        """The side of a pixel among its objects."""
        centres = [figure.centre for figure in self.figures] or [np.divide(self.size, 2)]
        return self.pixel_at(np.mean(centres, 0))


@dataclass(frozen=True)
class Gauge:
    """How a job's photos are measured. Several threads may use it at once.

    Attributes:
        scale: What turns pixels into millimetres.
        within: The class whose objects are measured, with the other classes as their parts.
        min_area: Smaller objects are left out; by default only dust on a plain background.
    """

    scale: Scale = field(default_factory=Scale)
    within: str | None = None
    min_area: float | None = None

    def __call__(self, item: Item) -> Measured:
        if item.error:
            return Measured(item.frame, item.error)
        try:
            return self.measure(item, item.frame.load()[0])
        except (Unmeasurable, UnreadableImage) as error:
            return Measured(item.frame, str(error))

    def measure(self, item: Item, photo: Image.Image) -> Measured:
        reference, seen = self.scale.reference, (0, 0, *photo.size)
        if item.find:
            regions = objects_in(item.find(photo), self.within, [reference] if reference else [])
        else:
            regions, seen = plain.on_plain_background(photo)
        plane = self.scale.plane(item.frame, photo, regions)
        regions = [r for r in regions if r.name != reference and _is_on_plane(r, plane)]
        found = len(regions)
        if not item.find and self.min_area is None:
            least = plain.dust_limit(regions, photo)
            regions = [r for r in regions if np.count_nonzero(r.pixels) >= least]
        figures = {region: figure_of(region, plane.to_units) for region in regions}
        regions = [r for r in regions if figures[r].traits[0] >= (self.min_area or 0)]
        regions = _in_reading_order(regions)
        shapes = np.reshape([figures[r].traits for r in regions], (len(regions), len(TRAITS) - 3))
        return Measured(
            item.frame,
            size=photo.size,
            plane=plane,
            regions=regions,
            figures=[figures[region] for region in regions],
            traits=np.hstack([shapes, colours_of(regions, photo)]),
            is_cut=_are_cut(regions, seen, photo),
            specks=found - len(regions),
        )


def _is_on_plane(region: Region, plane: Plane) -> bool:
    """Whether it is neither the marker's card, nor beyond the horizon of the marker's plane."""
    if plane.card is None or plane.to_units is None:
        return True
    x1, y1, x2, y2 = region.box
    sides, to_centre = np.roll(plane.card, -1, 0) - plane.card, (x1 + x2, y1 + y2) - 2 * plane.card
    turns = sides[:, 0] * to_centre[:, 1] - sides[:, 1] * to_centre[:, 0]
    depths = np.array([(x, y, 1) for x in (x1, x2) for y in (y1, y2)]) @ plane.to_units[2]
    is_card = (turns > 0).all() and _box_area(region.box) < 2 * np.ptp(plane.card, axis=0).prod()
    return bool((depths > 0).all() and not is_card)


def _box_area(box: Sequence[int]) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def _in_reading_order(regions: Sequence[Region]) -> list[Region]:
    """By rows, and from the left in each, as people lay out and number their samples."""
    rows: list[list[Region]] = []
    for region in sorted(regions, key=lambda region: region.box[1] + region.box[3]):
        if not rows or (region.box[1] + region.box[3]) / 2 > rows[-1][0].box[3]:
            rows.append([])
        rows[-1].append(region)
    return [region for row in rows for region in sorted(row, key=lambda region: region.left)]


def _are_cut(regions: Sequence[Region], seen: Sequence[int], photo: Image.Image) -> np.ndarray:
    """(N,): whether each comes within a pixel of the photo's edge, or of where it has no data."""
    boxes = np.reshape([region.box for region in regions], (-1, 4))
    is_cut = (abs(boxes - seen) <= 1).any(1)
    if (valid := valid_pixels(photo)) is not None:
        for index, near in enumerate(boxes + np.array([-1, -1, 1, 1])):
            reach = ndimage.maximum_filter(regions[index].within(near), 3)
            is_cut[index] |= (reach & ~np.asarray(valid.crop(tuple(near)))).any()
    return is_cut
