"""What a measured photo adds to each count, sum and mean."""

import math
from collections.abc import Sequence

import numpy as np

from lightning_plants.measuring.photo import Measured
from lightning_plants.measuring.regions import Part
from lightning_plants.measuring.tally import Amount, Quantity, counts
from lightning_plants.measuring.traits import TRAITS

_SIZES = ("area", "length", "width")  # the traits that each class gets of its own
_WITH_INTERVALS = (*_SIZES, "perimeter")


def amounts(
    photo: Measured, class_names: Sequence[str], within: str | None
) -> dict[Quantity, Amount]:
    """All of an image's quantities. Objects that its edge cuts are left out of the means."""
    names, classes = [region.name for region in photo.regions], [] if within else class_names
    found = counts(names, classes)
    found[Quantity("cut_by_edge", is_count=True, has_interval=False)] = Amount(photo.is_cut.sum())
    for name in (None, *classes) if len(classes) > 1 else (None,):
        own = np.array([name in (None, other) for other in names], bool)
        found[Quantity("total_area", 2, name)] = Amount(photo.trait("area")[own].sum())
        for trait in TRAITS if name is None else _SIZES:
            mean = Quantity(f"mean_{trait}", TRAITS[trait], name, is_mean=True)
            mean = mean._replace(has_interval=trait in _WITH_INTERVALS)
            found[mean] = Amount.of(photo.trait(trait)[own & ~photo.is_cut])
    areas = photo.trait("area")
    for name in part_names(class_names, within):
        share = [percents(photo, name) @ areas / areas.sum()] if len(areas) else []
        pieces = sum(region.parts.get(name, Part()).pieces for region in photo.regions)
        found[Quantity(f"{name}_percent", is_mean=True)] = Amount.of(np.array(share))
        found[Quantity(f"{name}_count", is_count=True)] = Amount(pieces)
    return found


def part_names(class_names: Sequence[str], within: str | None) -> list[str]:
    """The classes that are measured as parts of others."""
    return [name for name in class_names if within and name != within]


def percents(photo: Measured, name: str) -> np.ndarray:
    """(N,): how much of each whole object a class takes up."""
    return np.array(
        [100 * r.parts.get(name, Part()).pixels / np.count_nonzero(r.pixels) for r in photo.regions]
    )


def photo_side(photo: Measured) -> float:
    """The unit of length in which errors are kept, so that they hold at any resolution or scale."""
    return math.sqrt(photo.size[0] * photo.size[1]) * photo.pixel
