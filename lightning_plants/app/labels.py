"""Labels as the page has them, in the upright photo's pixels, and the edits that they imply."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, FiniteFloat

from lightning_plants.app.documents.base import Document
from lightning_plants.core.errors import require
from lightning_plants.core.images import Header
from lightning_plants.core.points import are_points
from lightning_plants.datamodules.disk_cache import digest
from lightning_plants.datamodules.formats.class_names import tidy
from lightning_plants.datamodules.formats.records import Thing
from lightning_plants.datamodules.formats.source import MAX_OBJECTS, enclosing_box
from lightning_plants.datamodules.formats.writing import coco_geometry, rounded
from lightning_plants.datamodules.shapes import turn_points, unturn_points

Point = tuple[FiniteFloat, FiniteFloat]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
Name = Annotated[str, AfterValidator(tidy)]


class Shape(BaseModel):
    """One object, as the page shows it. A point is a box of one pixel."""

    id: int | None = None  # its place in the file as it was opened; none for a new one
    name: Name
    box: Box
    outlines: list[Annotated[list[Point], Field(min_length=3)]] = []
    fixed: bool = False
    assisted: bool = False  # a model proposed or outlined it

    @property
    def area(self) -> float:
        outlines = list(map(np.array, self.outlines))
        return coco_geometry(Thing("_", list(self.box), outlines))["area"]

    @property
    def is_point(self) -> bool:
        return not self.outlines and bool(are_points(np.array([self.box]))[0])


class Labels(BaseModel):
    """One photo's labels, as the page loads and edits them."""

    objects: Annotated[list[Shape], Field(max_length=MAX_OBJECTS)] = []
    label: Name | None = None  # the whole image's class
    assisted: bool = False  # a model proposed that
    is_done: bool = True  # whether, with no objects, it is empty rather than still to do
    settled: list[Box] = []  # where proposals were accepted or rejected, and are not made again
    base: str = ""  # the version of its file that was opened, which the ids refer to

    @property
    def names(self) -> list[str]:
        """The class of each of its labels."""
        return [self.label] if self.label else [shape.name for shape in self.objects]

    def with_class(self, chosen: Sequence[bool], name: str | None) -> Labels:
        """A copy in which the chosen labels have another class; with None, are gone."""
        if self.label:
            return self.model_copy(update={"label": name, "assisted": False}) if chosen[0] else self
        objects = [
            shape.model_copy(update={"name": name}) if is_chosen else shape
            for shape, is_chosen in zip(self.objects, chosen, strict=True)
            if name or not is_chosen
        ]
        return self.model_copy(update={"objects": objects, "is_done": True})

    def fingerprint(self) -> str:
        """A hash of what would be saved."""
        shapes = [(shape.name, shape.box, shape.outlines) for shape in self.objects]
        return digest((shapes, self.label, self.is_done or bool(shapes or self.label)))

    def is_like(self, other: Labels) -> bool:
        """Whether the two say the same, though a file may have rounded or reordered them."""
        if sorted(self.names) != sorted(other.names):
            return False
        own, others = (
            np.sort(np.reshape([(*s.box, s.area) for s in x.objects], (-1, 5)), 0)
            for x in (self, other)
        )
        return np.allclose(own, others, rtol=1e-4, atol=1)


def shape_of(thing: Thing, turn: Header | None = None, **fields: object) -> Shape:
    """An object as the page's upright `Shape`.

    `turn` is the photo's header, if the labels were drawn on it while it lay on its side.
    """
    corners, *outlines = (
        turn_points(np.asarray(points), turn) if turn else points
        for points in (np.reshape(thing.box, (2, 2)), *thing.shape)
    )
    box = rounded(enclosing_box(corners))
    return Shape(name=thing.name, box=box, outlines=list(map(rounded, outlines)), **fields)  # type: ignore[arg-type]


def simplified(outlines: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Traced outlines with few enough corners to edit, within about a pixel of the originals."""
    from skimage.measure import approximate_polygon

    closed = (np.r_[outline, outline[:1]] for outline in outlines)
    rings = (
        approximate_polygon(x, np.clip(np.ptp(x, axis=0).max() / 150, 0.4, 1.5)) for x in closed
    )
    return [ring[:-1] for ring in rings if len(ring) > 3]


def shapes_in(document: Document, turn: Header | None) -> list[Shape]:
    """A document's objects as the page's shapes, with their places as ids."""
    entries = document.entries.items()
    return [shape_of(entry.thing, turn, id=place, fixed=entry.is_fixed) for place, entry in entries]


def _thing(shape: Shape, header: Header, turns: bool) -> Thing:
    drawn: Any = shape.outlines or [shape.box]
    parts = [np.reshape(points, (-1, 2)).clip(0, header.size) for points in drawn]
    parts = [unturn_points(points, header) for points in parts] if turns else parts
    require(bool(shape.name), "An object has no class. Give it one.")
    thing = Thing(shape.name, enclosing_box(np.concatenate(parts)), parts if shape.outlines else [])
    require(
        min(np.subtract(thing.box[2:], thing.box[:2])) >= 0.999,
        f"A '{shape.name}' box is under 1 px thick, or outside the photo. Widen or delete it.",
    )
    return thing


def apply(shapes: Sequence[Shape], document: Document, header: Header, turns: bool) -> None:
    """Edit the document to match the page's shapes, and touch only what differs."""
    remaining = dict(document.entries)
    for shape in shapes:
        if shape.id is None or (entry := remaining.pop(shape.id, None)) is None:
            document.add(_thing(shape, header, turns))
            continue
        before = shape_of(entry.thing, header if turns else None)
        if shape.name != before.name:
            require(bool(shape.name), "An object has no class. Give it one.")
            document.rename(shape.id, shape.name)
        if (shape.box, shape.outlines) != (before.box, before.outlines) and not entry.is_fixed:
            document.reshape(shape.id, _thing(shape, header, turns))
    for place in remaining:
        document.remove(place)
