"""What `predict` gives for each image, in the pixels of the upright original."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from lightning_plants.core.errors import UserError
from lightning_plants.core.images import Size, UnreadableImage
from lightning_plants.core.ops.masks import mask_patch
from lightning_plants.core.structures import Detections


@dataclass(frozen=True, kw_only=True)
class Result:
    source: str  # the file or the camera; for a picture in memory, its place among the images
    frame: int | None = None  # of a video or a camera, from 0
    error: str | None = None  # why it is `Unreadable`


@dataclass(frozen=True)
class Unreadable(Result):
    """Stands for a photo that could not be read. Asking what it shows raises its error."""

    def __len__(self) -> NoReturn:
        raise UnreadableImage(self.error)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnreadableImage(self.error)


@dataclass(frozen=True)
class Prediction(Result):
    """The objects in one image, best first."""

    boxes: np.ndarray  # (N, 4) xyxy
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,) places in the model's class names
    names: list[str]  # the class name of each object
    size: Size
    box_masks: np.ndarray | None = None  # (N, S, S) probabilities, each stretched over its box

    @classmethod
    def of(cls, found: Detections, class_names: Sequence[str], **rest: Any) -> "Prediction":
        labels, masks = found.labels.numpy(), None if found.masks is None else found.masks.numpy()
        names = [class_names[label] for label in labels.tolist()]
        return cls(
            found.boxes.numpy(), found.scores.numpy(), labels, names, box_masks=masks, **rest
        )

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def counts(self) -> Counter[str]:
        """Objects by class name; 0 for a class with none."""
        return Counter(self.names)

    def mask(self, index: int) -> np.ndarray:
        """One object's pixels, as (height, width) bool. It is drawn on request."""
        return self._numbered([index], self.size) > 0

    def instances(self, size: Size | None = None) -> np.ndarray:
        """(height, width) int32: 0, or the number from 1 of the best object there; at any size."""
        return self._numbered(range(len(self)), size or self.size)

    def _numbered(self, indices: Any, size: Size) -> np.ndarray:
        if self.box_masks is None:
            raise UserError("This model finds boxes alone. Train with -c segment for masks.")
        owners, scale = np.zeros(size[::-1], np.int32), np.divide(size * 2, self.size * 2)
        for index in reversed(indices):
            patch, left, top = mask_patch(self.box_masks[index], self.boxes[index] * scale)
            rows, columns = slice(top, top + patch.shape[0]), slice(left, left + patch.shape[1])
            owners[rows, columns][patch] = index % len(self) + 1
        return owners


@dataclass(frozen=True)
class PixelPrediction(Result):
    """The class of each pixel."""

    mask: np.ndarray  # (height, width) uint8 places in the model's class names
    counts: dict[str, int]  # of the pixels, by class
    size: Size

    @property
    def shares(self) -> dict[str, float]:
        return {name: count / self.mask.size for name, count in self.counts.items()}


@dataclass(frozen=True)
class ClassPrediction(Result):
    """Every class for one image, the likeliest first."""

    scores: np.ndarray  # (K,) probabilities
    labels: np.ndarray  # (K,) places in the model's class names
    names: list[str]
    size: Size

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def score(self) -> float:
        return float(self.scores[0])
