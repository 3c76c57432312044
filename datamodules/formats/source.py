"""What every reader works with: the folder, the user's options, and making a sample."""

import json
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lightning_plants.core.images import Header, read_header
from lightning_plants.core.labels import POINTS
from lightning_plants.core.points import within_image
from lightning_plants.core.rasters import unread_parts
from lightning_plants.core.samples import EXCLUDED, Sample, Shape
from lightning_plants.datamodules.folder import Fault, Folder, parent
from lightning_plants.datamodules.formats.layout import (
    PathIndex,
    split_of_folder,
)
from lightning_plants.datamodules.formats.mask_files import MaskFiles
from lightning_plants.datamodules.options import Options

NO_AREA = "Shapes with no area were passed over"
MAX_OBJECTS = 50_000  # in one image
MAX_CLASSES = 100_000

_NO_BOXES, _NO_LABELS = np.zeros((0, 4), np.float32), np.zeros(0, np.int64)


class Source(Folder):
    """A folder being read.

    Args:
        root: The folder.
        options: What the user said about it.
        description: The `data.yaml` that was given in place of the folder.
    """

    def __init__(self, root: Path, options: Options, description: str | None = None) -> None:
        super().__init__(root)
        self.options, self.description = options, description
        self.declared: dict[str, list[str]] = {}  # the splits that the labels' own files state
        self.labelled: set[str] | None = None  # images with a label file, where one may lack it
        self.takes_points = options.labels == POINTS
        self._headers: dict[str, Header] = {}

    @cached_property
    def masks(self) -> MaskFiles:
        """The images that are masks of others."""
        labels = self.options.labels
        return MaskFiles(self, self.options.masks, not (labels and labels.is_whole_image))

    @cached_property
    def photos(self) -> list[str]:
        """The images that are neither masks of others, nor previews of masks."""
        others = self.masks.previews.union(*self.masks.layers.values())
        return [name for name in self.images if name not in others]

    @cached_property
    def index(self) -> PathIndex:
        """Finds the photos by the paths that label files give."""
        return PathIndex(self.photos)

    def header(self, image: str) -> Header:
        """An image's size and orientation, read once."""
        if image not in self._headers:
            self._headers[image] = read_header(self.root / image)
        return self._headers[image]

    def json(self, name: str) -> Any:
        try:
            return json.loads(self.text(name))
        except (ValueError, RecursionError) as error:
            raise Fault(f"{name}: not valid JSON ({error}). Export it again.") from error

    def files_with(self, ending: str, marker: str, without: Container[str] = ()) -> Iterable[str]:
        """The files of one suffix that hold `marker`. Unreadable ones count, to be refused."""
        for name in self.named(ending):
            try:
                if name not in without and marker in self.text(name):
                    yield name
            except Fault:
                yield name

    def sample(self, image: str, header: Header | None = None, file: str | None = None) -> Sample:
        """An image with no labels yet, in the split that its folder names.

        One that is embedded in a label `file` brings its own `header`.
        """
        header = header or self.header(image)
        for note in unread_parts(header):
            self.warn(note, image)
        return Sample(
            self.root,
            image,
            header.size,
            _NO_BOXES,
            _NO_LABELS,
            stamp=self.files[file or image],
            embedded_in=file,
            split=split_of_folder(parent(image)),
            is_deep=header.is_deep,
            may_have_gaps=header.may_have_gaps,
            bands=header.bands,
            is_georeferenced=header.is_georeferenced,
        )

    def samples(self, images: Iterable[str]) -> list[Sample]:
        """A sample for each image that can be opened, and a fault for each other."""
        samples = []
        for image in images:
            with self.collecting():
                samples.append(self.sample(image))
        return samples

    def set_objects(
        self,
        sample: Sample,
        file: str,
        boxes: Sequence[Sequence[float]] | np.ndarray,
        labels: Sequence[int],
        shapes: list[Shape] | None = None,
    ) -> None:
        """Give a sample the objects that `file` lists, as xyxy boxes clipped to the image."""
        if len(labels) > MAX_OBJECTS:
            raise too_many_objects(file)
        xyxy = np.asarray(boxes, np.float32).reshape(-1, 4)
        xyxy = within_image(xyxy, sample.size) if self.takes_points else xyxy
        clipped = np.minimum(np.maximum(xyxy, 0), np.array(sample.size * 2, np.float32))
        keep = (clipped[:, 2:] - clipped[:, :2]).min(1) > 0.999
        sample.boxes, sample.labels = clipped, np.array(labels, np.int64)
        sample.shapes = shapes if shapes and any(shapes) else None
        if not keep.all():
            for index in np.flatnonzero(~keep):
                where = f"{file} object {index + 1}"
                self.warn("Boxes under 1 px thick or outside the image were dropped", where)
            sample.boxes, sample.labels = sample.boxes[keep], sample.labels[keep]
            if sample.shapes:
                sample.shapes = [sample.shapes[index] for index in np.flatnonzero(keep)]

    def note_orphan(self, file: str) -> None:
        """Warn of a label file that has no image."""
        self.warn("Label files with no image were passed over", file)

    def exclude(self, sample: Sample, why: str) -> None:
        """Leave a sample out of every split, with a warning that says why."""
        sample.split = EXCLUDED
        self.warn(f"Images were left out, as {why}", sample.name)


def too_many_objects(file: str) -> Fault:
    return Fault(
        f"{file}: more than the limit of {MAX_OBJECTS:,} objects in an image. Cut it into tiles."
    )


def enclosing_box(points: np.ndarray) -> list[float]:
    """The xyxy box around (P, 2) points."""
    return [*points.min(0), *points.max(0)]
