"""`lp.load(run).predict(images)`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.hardware import default_device
from lightning_plants.core.images import ImageSource, Size
from lightning_plants.core.masks import mask_patch
from lightning_plants.core.structures import Detections
from lightning_plants.core.threads import map_ahead
from lightning_plants.model_file import load_model
from lightning_plants.models import Model


@dataclass(frozen=True)
class Prediction:
    """The objects in one image, best first, in the pixels of the upright original."""

    boxes: np.ndarray  # (N, 4) xyxy
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,) places in the model's class names
    names: list[str]  # the class name of each object
    size: Size
    box_masks: np.ndarray | None = None  # (N, S, S) probabilities, each stretched over its box

    def __len__(self) -> int:
        return len(self.scores)

    def mask(self, index: int) -> np.ndarray:
        """One object's pixels, as (height, width) bool. It is drawn on request."""
        if self.box_masks is None:
            raise UserError("This model finds boxes alone. Train with -c segment for masks.")
        patch, left, top = mask_patch(self.box_masks[index], self.boxes[index])
        whole = np.zeros(self.size[::-1], bool)
        whole[top : top + patch.shape[0], left : left + patch.shape[1]] = patch
        return whole


@dataclass(frozen=True)
class PixelPrediction:
    """The class of each pixel of the upright original."""

    mask: np.ndarray  # (height, width) uint8 places in the model's class names
    shares: dict[str, float]  # of the pixels, by class
    size: Size


@dataclass(frozen=True)
class ClassPrediction:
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


class Predictor:
    """A trained model with its own preprocessing, on one device."""

    def __init__(self, model: Model, device: torch.device | str | None = None) -> None:
        self.device = torch.device(device or default_device())
        self.model = model.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def class_names(self) -> list[str]:
        return self.model.class_names

    @property
    def threshold(self) -> float:
        """The score with the best F1 on validation, which `predict` uses unless told otherwise."""
        return self.model.threshold

    def predict(
        self,
        images: ImageSource | Iterable[ImageSource],
        threshold: float | None = None,
        batch_size: int = 8,
    ) -> list[Any]:
        """One prediction for each file, PIL image or (H, W, 3) RGB array.

        A detector gives `Prediction`s, a classifier `ClassPrediction`s, and a segmenter
        `PixelPrediction`s.
        """
        threshold = self.threshold if threshold is None else threshold
        require(0 <= threshold <= 1, f"The threshold is {threshold}. Give 0 to 1.")
        require(batch_size > 0, f"The batch size is {batch_size}. Give at least 1.")
        is_stack = isinstance(images, np.ndarray) and images.ndim == 4
        is_one = isinstance(images, ImageSource) and not is_stack
        loaded = map_ahead(self.model.preprocessing.load, [images] if is_one else images)  # type: ignore[arg-type]
        predictions: list[Any] = []
        while batch := list(islice(loaded, batch_size)):
            predictions += self._predict_batch(batch, threshold)
        return predictions

    def _predict_batch(
        self, batch: list[tuple[np.ndarray, Size]], threshold: float
    ) -> Iterator[Any]:
        canvases, sizes = zip(*batch, strict=True)
        preprocessing = self.model.preprocessing
        pixels = torch.from_numpy(np.stack(canvases)).to(self.device).permute(0, 3, 1, 2)
        with torch.inference_mode():
            on_canvas = self.model.predict(preprocessing.normalise(pixels), threshold)
        kinds: dict[str, Any] = {"classify": self._classes, "semantic": self._pixels}
        return map(kinds.get(self.model.task, self._objects), on_canvas, sizes)

    def _classes(self, chances: torch.Tensor, size: Size) -> ClassPrediction:
        scores, labels = (x.numpy() for x in chances.cpu().sort(descending=True))
        return ClassPrediction(scores, labels, [self.class_names[i] for i in labels], size)

    def _objects(self, on_canvas: Detections, size: Size) -> Prediction:
        found = self.model.preprocessing.restore(on_canvas, size)
        labels = found.labels.numpy()
        names = [self.class_names[label] for label in labels]
        masks = None if found.masks is None else found.masks.numpy()
        return Prediction(found.boxes.numpy(), found.scores.numpy(), labels, names, size, masks)

    def _pixels(self, chances: torch.Tensor, size: Size) -> PixelPrediction:
        mask = self.model.preprocessing.restore_classes(chances, size)
        shares = mask.flatten().bincount(minlength=len(chances)).double() / mask.numel()
        return PixelPrediction(
            mask.numpy(), dict(zip(self.class_names, shares.tolist(), strict=True)), size
        )


def load(
    source: Path | str,
    device: torch.device | str | None = None,
    *,
    backbone: str | None = None,
    neck: str | None = None,
    head: str | None = None,
) -> Predictor:
    """Open a run folder or a model file. It needs no network and runs no code from the file.

    `backbone`, `neck` and `head` give `module:factory` for parts of your own.
    """
    return Predictor(load_model(source, {"backbone": backbone, "neck": neck, "head": head}), device)
