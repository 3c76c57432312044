"""What every reader works with: the folder, the user's options, and making a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lightning_plants.core.images import Header
from lightning_plants.core.samples import EXCLUDED, Sample
from lightning_plants.datamodules.facts import ImageFacts
from lightning_plants.datamodules.folder import Fault, Folder, parent
from lightning_plants.datamodules.formats.layout import split_of_folder

MAX_OBJECTS = 50_000  # in one image
MAX_CLASSES = 100_000

_NO_BOXES, _NO_LABELS = np.zeros((0, 4), np.float32), np.zeros(0, np.int64)


@dataclass(frozen=True)
class Options:
    """What the user said about a folder."""

    task: str | None = None
    description: str | None = None  # the data.yaml that was given in place of the folder


class Source(Folder):
    """A folder being read."""

    def __init__(self, root: Path, options: Options) -> None:
        super().__init__(root)
        self.options = options
        self.facts = ImageFacts(root)

    def header(self, image: str) -> Header:
        return self.facts.header(image, self.files[image], self.root / image)

    def sample(self, image: str) -> Sample:
        """An image with no labels yet, in the split that its folder names."""
        size, split = self.header(image).size, split_of_folder(parent(image))
        return Sample(
            self.root, image, size, _NO_BOXES, _NO_LABELS, stamp=self.files[image], split=split
        )

    def set_objects(
        self,
        sample: Sample,
        file: str,
        boxes: Sequence[Sequence[float]] | np.ndarray,
        labels: Sequence[int],
        polygons: list[list[np.ndarray]] | None = None,
    ) -> None:
        """Give a sample the objects that `file` lists, as xyxy boxes clipped to the image."""
        if len(labels) > MAX_OBJECTS:
            raise too_many_objects(file)
        given = np.asarray(boxes, np.float32).reshape(-1, 4)
        clipped = np.minimum(np.maximum(given, 0), np.array(sample.size * 2, np.float32))
        keep = (clipped[:, 2:] - clipped[:, :2]).min(1) > 0.999
        sample.boxes, sample.labels = clipped, np.array(labels, np.int64)
        sample.polygons = polygons if polygons and any(polygons) else None
        if not keep.all():
            for index in np.flatnonzero(~keep):
                where = f"{file} object {index + 1}"
                self.warn("Boxes under 1 px thick or outside the image were dropped", where)
            sample.boxes, sample.labels = sample.boxes[keep], sample.labels[keep]
            if sample.polygons:
                sample.polygons = [sample.polygons[index] for index in np.flatnonzero(keep)]

    def note_unlabelled(self, samples: Sequence[Sample], labelled: set[str]) -> None:
        """No label file means no objects, unless a whole split or folder has none."""

        def place(sample: Sample) -> str:
            return sample.split or f"/{parent(sample.name)}"

        worked_on = {place(sample) for sample in samples if sample.name in labelled}
        for sample in samples:
            if sample.name in labelled or sample.split == EXCLUDED:
                continue
            if place(sample) in worked_on:
                self.warn("Images with no label file count as having no objects", sample.name)
            else:
                sample.split = EXCLUDED
                self.warn(
                    "Images were left out, as their folder has no label files at all; empty "
                    "label files would make them background",
                    sample.name,
                )


def too_many_objects(file: str) -> Fault:
    return Fault(
        f"{file}: more than the limit of {MAX_OBJECTS:,} objects in an image. Cut it into tiles."
    )


def enclosing_box(points: np.ndarray) -> list[float]:
    """The xyxy box around (P, 2) points."""
    return [*points.min(0), *points.max(0)]
