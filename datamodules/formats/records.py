"""What the formats that name their classes have in common: a record for each image."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lightning_plants.core.errors import UserError
from lightning_plants.core.images import Header, Size, UnreadableImage, read_header
from lightning_plants.core.points import point_box
from lightning_plants.core.samples import Sample, Shape, embedded_image
from lightning_plants.datamodules.folder import Fault
from lightning_plants.datamodules.formats.class_names import order_classes, tidy
from lightning_plants.datamodules.formats.source import Source, enclosing_box
from lightning_plants.datamodules.shapes import turn_points, turn_shape


@dataclass
class Thing:
    """One labelled object, in the pixels that the labelling tool showed."""

    name: str
    box: list[float]
    shape: Shape = field(default_factory=list)
    is_crowd: bool = False
    score: float | None = None  # if a model found it

    def __post_init__(self) -> None:
        if not tidy(self.name):
            raise ValueError("it has no class name")
        x1, y1, x2, y2 = self.box
        if not math.isfinite(x1 + y1 + x2 + y2):
            raise ValueError("its box is not made of numbers")
        self.name = tidy(self.name)
        self.box = [min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)]  # dragged in any direction

    @classmethod
    def at(cls, name: str, x: float, y: float) -> Thing:
        """An object that is labelled by a point."""
        return cls(name, point_box(float(x), float(y)))

    @classmethod
    def outlined(cls, name: str, outlines: list[np.ndarray]) -> Thing:
        """An object from its outlines, with the box that encloses them."""
        return cls(name, enclosing_box(np.concatenate(outlines)), outlines)


@dataclass
class Record:
    """The labels of one image, as a file has them."""

    file: str
    image: str  # as written there
    size: Size | None  # as written there
    things: list[Thing] = field(default_factory=list)
    is_embedded: bool = False  # the file holds the image too


def number(value: Any) -> float:
    """A coordinate, perhaps as text with a decimal comma."""
    return float(value.replace(",", ".") if isinstance(value, str) else value)


def recorded_size(width: Any, height: Any) -> Size | None:
    """The image size that a label file states; None where a tool left it out, or wrote zeros."""
    try:
        size = [round(number(str(side or "").strip() or 0)) for side in (width, height)]
    except ValueError, OverflowError:
        raise ValueError(f"an image's size is given as {width} by {height}") from None
    return (size[0], size[1]) if min(size) > 0 else None


@contextmanager
def entry(source: Source, where: str) -> Iterator[None]:
    """Note a malformed entry as a fault at `where`, and go on after the block."""
    try:
        yield
    except KeyError as error:
        source.faults.append(f"{where}: {error} is missing. Add it, or remove the entry.")
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        source.faults.append(f"{where} cannot be read: {error}. Correct or remove it.")
    except UserError as error:
        source.faults.append(str(error))


def assemble(
    source: Source, records: Mapping[str, Record], declared: list[str] | None = None
) -> tuple[list[str], list[Sample]]:
    """Class names and samples, from each labelled image's record."""
    used = {thing.name: record.file for record in records.values() for thing in record.things}
    names = order_classes(source, used, declared)
    label_of = {name: label for label, name in enumerate(names)}
    samples = []
    for image, record in sorted(records.items()):
        with source.collecting():
            holder = record.file if record.is_embedded else None
            header = _embedded_header(source, holder) if holder else source.header(image)
            sample = source.sample(image, header, holder)
            samples.append(sample)
            things = record.things
            if needs_turning(source, header, record.size, image, record.file):
                things = [_turned(thing, header) for thing in things]
            single = [thing for thing in things if not thing.is_crowd]
            boxes, labels = [t.box for t in single], [label_of[t.name] for t in single]
            source.set_objects(sample, record.file, boxes, labels, [t.shape for t in single])
            if crowds := [[*t.box, label_of[t.name]] for t in things if t.is_crowd]:
                sample.crowds = np.array(crowds, np.float32)
    return names, samples


def _embedded_header(source: Source, file: str) -> Header:
    try:
        return read_header(embedded_image(source.root / file))
    except UnreadableImage as error:
        raise Fault(f"{file}: {error}") from error


def needs_turning(source: Source, header: Header, seen: Size | None, image: str, file: str) -> bool:
    """Whether labels of a picture of size `seen` were drawn on the stored, sideways pixels."""
    if seen is None or seen == header.size:
        return False
    if header.orientation > 4 and seen == header.size[::-1]:
        turned = "Labels drawn on a photo lying on its side were turned upright with it"
        source.warn(turned, f"{image} in {file}")
        return True
    raise Fault(
        f"{file}: made for a picture of {seen[0]}x{seen[1]}, but {image} is "
        f"{header.size[0]}x{header.size[1]}. Restore the labelled image, or label this one."
    )


def _turned(thing: Thing, header: Header) -> Thing:
    corners = turn_points(np.reshape(thing.box, (2, 2)), header)
    return Thing(
        thing.name, enclosing_box(corners), turn_shape(thing.shape, header), thing.is_crowd
    )


def add_unlabelled(source: Source, samples: list[Sample]) -> None:
    """Add a sample for each image with no label file, in formats with a file for each image."""
    source.labelled = {sample.name for sample in samples}
    samples += source.samples(image for image in source.photos if image not in source.labelled)
    samples.sort(key=lambda sample: sample.name)


def attach(
    source: Source, records: Mapping[str, Record], paired: Mapping[str, str]
) -> dict[str, Record]:
    """Records by image: by the file's own name, as `paired` has it, else by the name inside."""
    by_image = {image: records[file] for image, file in paired.items() if file in records}
    for file in sorted(records.keys() - set(paired.values())):
        record = records[file]
        matches = source.index.find(record.image, near=file) if record.image else []
        if len(matches) == 1 and matches[0] not in by_image and matches[0] not in paired:
            by_image[matches[0]] = record
        else:
            source.note_orphan(file)
    return by_image
