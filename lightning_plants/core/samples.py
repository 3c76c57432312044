"""The record that every reader gives. It needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lightning_plants.core.images import Size

SPLITS = ("train", "val", "test")
EXCLUDED = "excluded"


@dataclass(slots=True, eq=False)
class Sample:
    """One image and its labels, in the pixels of the upright image."""

    root: Path
    name: str  # the path under the root, with forward slashes
    size: Size
    boxes: np.ndarray  # (N, 4) float32 xyxy
    labels: np.ndarray  # (N,) int64
    polygons: list[list[np.ndarray]] | None = None  # for each object, its (P, 2) outlines
    stamp: tuple[int, int] = (0, 0)  # the file's size and modification time
    split: str | None = None  # one of SPLITS, or EXCLUDED
    group: str | None = None  # related images share one, and stay on one side of a made split

    @property
    def path(self) -> Path:
        return self.root / self.name

    def source(self) -> Path | bytes:
        """What the image loader takes."""
        return self.path


@dataclass
class Dataset:
    """A folder, read."""

    root: Path
    format: str
    class_names: list[str]
    samples: list[Sample]
    warnings: list[str] = field(default_factory=list)

    def subset(self, split: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == split]
