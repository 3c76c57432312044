"""`objects.csv`, `images.csv` and `groups.csv`, which grow as the photos are measured."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from lightning_plants.core.tables import open_csv, write_csv
from lightning_plants.inference.frames import Capture, Frame
from lightning_plants.measuring.amounts import amounts, part_names, percents, photo_side
from lightning_plants.measuring.errors import ErrorModel
from lightning_plants.measuring.photo import Gauge, Measured
from lightning_plants.measuring.regions import Part
from lightning_plants.measuring.tally import Quantity, Tally
from lightning_plants.measuring.traits import TRAITS

OBJECTS, IMAGES, GROUPS = "objects.csv", "images.csv", "groups.csv"


def _cell(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) and abs(value) < 1e6 else value


class Tables(ExitStack):
    """Fills the files within its `with` block, and keeps the job's `overall` tally.

    Args:
        out: The folder.
        gauge: What measures the photos.
        class_names: Those of the objects, and of their parts.
        errors: As for a `Tally`.
        groups: The group of each photo that has one, by its name.
    """

    def __init__(
        self,
        out: Path,
        gauge: Gauge,
        class_names: Sequence[str],
        errors: Mapping[str, ErrorModel] | None,
        groups: Mapping[str, str],
    ) -> None:
        super().__init__()
        self._out, self._class_names, self._groups = out, class_names, groups
        self._errors, self._within, self._unit = errors, gauge.within, gauge.scale.unit
        self._pixel_title = "m_per_px" if self._unit == "m" else "mm_per_px"
        self._parts = part_names(class_names, gauge.within)
        self._of_group: dict[str, Tally] = defaultdict(self._tally)
        self.quantities = list(amounts(Measured(Frame("", b"")), class_names, gauge.within))
        self.overall = self._tally()

    def _tally(self) -> Tally:
        return Tally(self._errors, self._within)

    def __enter__(self) -> Self:
        lead = ["image", "group"] if self._groups else ["image"]
        traits = [Quantity(*trait).column(self._unit) for trait in TRAITS.items()]
        parts = [f"{name}_{what}" for name in self._parts for what in ("percent", "count")]
        self._objects = self.enter_context(open_csv(self._out / OBJECTS))
        self._objects(
            [[*lead, "object", "class", *traits, *parts, "cut_by_edge", "x", "y", "score"]]
        )
        self._images = self.enter_context(open_csv(self._out / IMAGES))
        self._images([[*lead, *self._titles(), self._pixel_title, *Capture._fields, "error"]])
        if self._groups:
            self.callback(self._write_groups)
        return self

    def _titles(self) -> Iterator[str]:
        for quantity in self.quantities:
            bounds = ("", "low", "high") if self.overall.has_interval(quantity) else ("",)
            yield from (quantity.column(self._unit, bound) for bound in bounds)

    def _cells(self, tally: Tally) -> Iterator[Any]:
        for quantity in self.quantities:
            yield _cell(tally.value(quantity))
            if tally.has_interval(quantity):
                yield from map(_cell, tally.interval(quantity) or (None, None))

    def add(self, photo: Measured) -> None:
        name, alone = photo.frame.name, self._tally()
        lead, tallies = [name], [alone, self.overall]
        if self._groups:
            lead.append(self._groups.get(name, ""))
            tallies += [self._of_group[lead[1]]] if lead[1] else []
        found = None if photo.error else amounts(photo, self._class_names, self._within)
        side = photo_side(photo)
        for tally in tallies:
            tally.add(found, side)
        self._objects([*lead, *row] for row in self._object_rows(photo))
        pixel = None if photo.plane.to_units is None else _cell(photo.pixel)
        self._images([[*lead, *self._cells(alone), pixel, *photo.frame.capture(), photo.error]])

    def _object_rows(self, photo: Measured) -> Iterator[list[Any]]:
        shares = {name: percents(photo, name).tolist() for name in self._parts}
        for index, region in enumerate(photo.regions):
            cells = photo.traits[index].tolist()
            for name in self._parts:
                cells += [shares[name][index], region.parts.get(name, Part()).pieces]
            cells += [bool(photo.is_cut[index]), *photo.figures[index].centre.round(1).tolist()]
            yield [index + 1, region.name, *map(_cell, [*cells, region.score])]

    def _write_groups(self) -> None:
        rows = [
            [group, tally.images, tally.failed, *self._cells(tally)]
            for group, tally in self._of_group.items()
        ]
        write_csv(self._out / GROUPS, [["group", "images", "failed", *self._titles()], *rows])

    @property
    def group_size(self) -> float | None:
        """The images in an average image's group, if the user has named groups."""
        sizes = [tally.images for tally in self._of_group.values()]
        return sum(size**2 for size in sizes) / sum(sizes) if any(sizes) else None
