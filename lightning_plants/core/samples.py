"""The record that every reader gives. It needs no torch."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lightning_plants.core.errors import comma_list
from lightning_plants.core.images import Needed, Size, UnreadableImage, load_image
from lightning_plants.core.messages import spelled
from lightning_plants.core.tiles import Tile
from lightning_plants.core.value_range import Span, ValueRange

SPLITS = ("train", "val", "test")
EXCLUDED = "excluded"
IGNORE = 255  # in a semantic mask: pixels that count for no class
MIN_VISIBLE = 0.3  # of a box's area; a crop, tile or window that shows less drops its object

# An object's pixels: its (P, 2) outlines, or a COCO run-length mask. Empty if it has only a box.
Shape = list[np.ndarray] | dict[str, Any]


class MaskFile(NamedTuple):
    """A semantic mask on disk, and how to read it."""

    name: str
    classes: dict[int, int]  # the label of each of its pixel values
    by_colour: bool  # values are 0xRRGGBB, not indices
    orientation: int  # the EXIF turn that it still needs
    is_blurred: bool = False  # each pixel then counts as the nearest colour in `classes`


@dataclass(slots=True, eq=False)
class Sample:
    """One image and its labels, in the pixels of the upright image.

    With a `mask`, the objects are the extents of its classes.
    """

    root: Path
    name: str  # the path under the root, with forward slashes
    size: Size
    boxes: np.ndarray  # (N, 4) float32 xyxy
    labels: np.ndarray  # (N,) int64
    shapes: list[Shape] | None = None  # one for each object
    crowds: np.ndarray | None = None  # (R, 5) xyxy and label: regions too dense to label singly
    label: int | None = None  # the class of the whole image
    mask: MaskFile | None = None
    region: list[Shape] | None = None  # what lies outside these is painted black for the model
    stamp: tuple[int, int] = (0, 0)  # the file's size and modification time
    embedded_in: str | None = None  # the LabelMe file or the mosaic that holds the image
    split: str | None = None  # one of SPLITS, or EXCLUDED
    group: str | None = None  # related images share one, and stay on one side of a made split
    related_to_train: bool = False  # held out, but of a group that is trained on
    tile: Tile | None = None  # if it is one; its shapes and region stay in the photo's pixels
    photo: Sample | None = None  # that the tile is of
    value: float | None = None  # the number that was measured for the whole image
    digest: str | None = None  # of the file's content, once the image has been checked
    look: bytes | None = None  # a hash that its resized copies nearly share, likewise
    is_deep: bool = False  # it has more than 8 bits
    value_range: ValueRange | None = None  # that of its data set's deep images
    may_have_gaps: bool = False  # its file can mark pixels as transparent, or as having no data
    block: Any = None  # the `geo.blocks.Block` that it is, of the mosaic that it is embedded in
    is_georeferenced: bool = False
    bands: int = 3  # of its file, with any that is alpha
    assisted: int = 0  # how many of its labels a model proposed or outlined in the app

    @property
    def path(self) -> Path:
        return self.root / self.name

    @property
    def classes(self) -> set[int]:
        """The labels that occur in the image."""
        return set(self.labels.tolist()) if self.label is None else {self.label}

    @property
    def is_labelled(self) -> bool:
        """Whether it has an object, a class or a number."""
        return bool(len(self.labels)) or self.label is not None or self.value is not None

    def source(self) -> Path | bytes:
        """What the image loader takes."""
        if self.block:
            return self.block.content(self.root / str(self.embedded_in))
        return embedded_image(self.root / self.embedded_in) if self.embedded_in else self.path

    def load(self, needed: Needed | None = None) -> Image.Image:
        """Decode its photo, as `load_image` does."""
        return load_image(self.source(), needed, self.value_range)[0]


def embedded_image(path: Path) -> bytes:
    try:
        return base64.b64decode(json.loads(path.read_bytes())["imageData"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UnreadableImage(f"{path}: its imageData cannot be read ({error}).") from error


def evenly[T](items: Sequence[T], most: int) -> list[T]:
    """At most so many of the items, at even steps."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def not_excluded(samples: Sequence[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.split != EXCLUDED]


def mark_related(samples: Sequence[Sample]) -> None:
    """Set `related_to_train` from the splits and the groups."""
    trained = {sample.group for sample in samples if sample.split == "train"} - {None}
    for sample in samples:
        sample.related_to_train = sample.split in ("val", "test") and sample.group in trained


def describe_notes(notes: dict[str, list[str]], most: int | None = None) -> list[str]:
    """A line for each kind of note, with `most` of its places."""
    lines = []
    for what, places in notes.items():
        count = f" ({len(places)})" if len(places) > 1 else ""
        lines.append(spelled(f"{what}{count}: {comma_list(places, most)}"))
    return lines


@dataclass
class Dataset:
    """A folder, read."""

    root: Path
    format: str
    task: str | None  # its name; None for a folder with no labels
    class_names: list[str]
    samples: list[Sample]
    notes: dict[str, list[str]] = field(default_factory=dict)  # what was noticed, and where
    grouping: str = ""  # what was grouped, in one line
    duplicates: list[list[str]] = field(default_factory=list)  # sets of copies of one picture
    split_method: str = ""  # in a sentence
    span: Span | None = None  # of the values in its deep images, without held-out ones
    value_range: ValueRange | None = None  # that those are read in

    @property
    def warnings(self) -> list[str]:
        return describe_notes(self.notes)

    def set_value_range(self, value_range: ValueRange | None) -> None:
        self.value_range = value_range
        for sample in self.samples:
            sample.value_range = value_range if sample.is_deep else None

    def subset(self, split: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == split]
