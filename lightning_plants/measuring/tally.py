"""Adding up the quantities of a group or a job, with their 95% intervals."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lightning_plants.measuring.errors import ErrorModel, t_quantile

ERRORS = "errors"  # their key in a model's `calibration`


class Quantity(NamedTuple):
    """One number of an image or a group."""

    name: str
    power: int = 0  # of the unit of length
    class_name: str | None = None  # none for all objects
    is_mean: bool = False
    is_count: bool = False
    has_interval: bool = True

    def column(self, unit: str, bound: str = "") -> str:
        """Its title in a table, as `total_area_mm2` or `count_low/leaf`."""
        title = "_".join(filter(None, [self.name, bound, unit_name(unit, self.power)]))
        return title if self.class_name is None else f"{title}/{self.class_name}"

    def key(self, within: str | None) -> str:
        """Its name among a model's errors."""
        return f"{self.column('')} within {within}" if within else self.column("")


COUNT = Quantity("count", is_count=True)


class Amount(NamedTuple):
    """What one image adds to a quantity."""

    total: float
    terms: int = 1  # that a mean divides the total by
    squares: float = 0.0  # the sum of those terms' squares

    @classmethod
    def of(cls, values: np.ndarray) -> Amount:
        return cls(float(values.sum()), len(values), float(values @ values))


def unit_name(unit: str, power: int) -> str:
    """What ends a column's name. An area in pixels is a count of them."""
    return "" if not (unit and power) else unit + "2" * (power == 2 and unit != "px")


def counts(names: Sequence[str], class_names: Sequence[str]) -> dict[Quantity, Amount]:
    """The count of objects with these classes and, if there are several classes, that of each."""
    each = class_names if len(class_names) > 1 else ()
    return {COUNT: Amount(len(names))} | {
        COUNT._replace(class_name=name): Amount(names.count(name)) for name in each
    }


def saved_errors(calibration: Mapping[str, Any]) -> dict[str, ErrorModel]:
    """The errors that a model was saved with, by `Quantity.key`."""
    return {key: ErrorModel(*fields) for key, fields in calibration.get(ERRORS, {}).items()}


@dataclass
class _Sums:
    total: float = 0.0
    terms: int = 0
    squares: float = 0.0
    images: int = 0
    spreads: float = 0.0
    spread_squares: float = 0.0


class Tally:
    """Adds up images, in constant memory.

    Args:
        errors: The model's, by `Quantity.key`; None where no model is used.
        within: As for a `Gauge`.
    """

    def __init__(self, errors: Mapping[str, ErrorModel] | None, within: str | None = None) -> None:
        self._errors, self._within = errors, within
        self._sums: dict[Quantity, _Sums] = defaultdict(_Sums)
        self.images = self.failed = 0

    def _error(self, quantity: Quantity) -> ErrorModel | None:
        return self._errors.get(quantity.key(self._within)) if self._errors else None

    def add(self, found: Mapping[Quantity, Amount] | None, side: float = 1.0) -> None:
        """Add an image's amounts, given its `photo_side`; or None for one that failed."""
        self.images, self.failed = self.images + bool(found), self.failed + (not found)
        for quantity, amount in (found or {}).items():
            if amount.terms:
                sums, unit = self._sums[quantity], side**quantity.power
                sums.total, sums.terms = sums.total + amount.total, sums.terms + amount.terms
                sums.squares, sums.images = sums.squares + amount.squares, sums.images + 1
                if error := self._error(quantity):
                    sums.spreads += (spread := unit * error.spread(amount.total / unit))
                    sums.spread_squares += spread**2

    def value(self, quantity: Quantity) -> float | None:
        if not (sums := self._sums.get(quantity)):
            return None
        value = sums.total / (sums.terms if quantity.is_mean else 1)
        return round(value) if quantity.is_count else float(value)

    def has_interval(self, quantity: Quantity) -> bool:
        """Whether one can be given. Where a model's error is unknown, any would be too narrow."""
        is_known = quantity.is_mean if self._errors is None else bool(self._error(quantity))
        return quantity.has_interval and is_known

    def interval(
        self, quantity: Quantity, group_size: float | None = math.inf
    ) -> tuple[float, float] | None:
        """The 95% interval of what labelling would give; for a mean, with its sampling error.

        `group_size` is that of an average image's group: by default all are one, and with None
        they are grouped as the held-out ones were.
        """
        if not (sums := self._sums.get(quantity)) or not self.has_interval(quantity):
            return None
        centre, margin, terms = sums.total, 0.0, sums.terms if quantity.is_mean else 1
        if error := self._error(quantity):
            size = group_size or error.group_size
            margin = error.margin(centre, sums.spreads, sums.spread_squares, sums.images, size)
            centre *= error.ratio
        if terms > 1:
            variance = max(0, sums.squares - sums.total**2 / terms) / (terms - 1)
            margin = math.hypot(margin, t_quantile(terms - 1) * math.sqrt(terms * variance))
        elif not error:
            return None
        most = 100 if quantity.name.endswith("_percent") else math.inf
        low, high = max(0, (centre - margin) / terms), min(most, (centre + margin) / terms)
        return (round(low), round(high)) if quantity.is_count else (float(low), float(high))
