"""The model behind the app. Importing this takes seconds, so it is done beside the server."""

import itertools
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from lightning_plants.app.labels import Labels, shape_of
from lightning_plants.core.boxes import paired_iou
from lightning_plants.core.errors import require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.core.labels import IMAGE_CLASS
from lightning_plants.inference.activations import activation_map
from lightning_plants.inference.drawing import heat_over, picture_of
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.predictor import load
from lightning_plants.models.model import Model

LOWEST = 0.05  # the least threshold that the page offers, unless the model's own is lower
_MOST_PROPOSALS, _MOST_CORNERS = 5000, 40


class Recogniser:
    """Proposes, draws and explains for the page, and ranks photos for it."""

    def __init__(self, source: Any, parts: Mapping[str, Any], device: str | None) -> None:
        self.predictor = load(source, device, **parts)
        self.model, self._lock = self.predictor.model, threading.Lock()
        self.lowest = min(LOWEST, self.predictor.pipeline().threshold)
        self._choose_tile = self.predictor.pipeline().choose_tile
        self._names_class = self.model.task.labels == IMAGE_CLASS

    def describe(self) -> dict[str, Any]:
        """What the page needs to know of the model."""
        task = self.model.task
        return {
            "threshold": self.model.threshold,
            "class_names": self.model.class_names,
            "lowest": self.lowest,
            "explains": isinstance(self.model, Model),
            "finds_objects": task.labels.has_objects,
            "names_class": self._names_class,
            "unit": task.result_class().summary_unit,
        }

    def _result(self, frame: Frame, threshold: float) -> Any:
        pipeline = self.predictor.pipeline(threshold if self.model.task.labels.has_objects else 0)
        with self._lock:
            (result,) = pipeline.tiled(self._choose_tile(frame))([frame], threads=1)
        if result.error:
            raise UnreadableImage(result.error)
        return result

    def propose(self, frame: Frame) -> dict[str, Any]:
        """`objects` with their scores; or `classes` with their probabilities, shares or numbers."""
        result, objects = self._result(frame, self.lowest), []
        for thing in itertools.islice(result.things(), _MOST_PROPOSALS):
            thing.shape = [
                outline[:: 1 + len(outline) // _MOST_CORNERS]
                for outline in thing.shape
                if len(outline) > 2
            ]
            objects.append(shape_of(thing, score=thing.score).model_dump())
        unknown = self._names_class and result.unknown
        return {"objects": objects, "classes": result.summary(), "unknown": unknown}

    def drawing(self, frame: Frame, side: int, threshold: float) -> Image.Image:
        return self._result(frame, threshold).drawn_on(picture_of(frame, side))

    def explanation(self, frame: Frame, side: int, threshold: float) -> Image.Image:
        require(
            isinstance(self.model, Model), "An exported model cannot be looked into. Open its run."
        )
        with self._lock:
            heat = activation_map(
                self.model, *frame.load(self.model.preprocessing.needed), None, threshold
            )
        return heat_over(picture_of(frame, side), heat)

    def doubt(self, proposed: Mapping[str, Any]) -> float:
        """A narrow lead of the likeliest class; or many objects that score near the threshold."""
        if self._names_class:
            return float(proposed["classes"][1][1] - proposed["classes"][0][1])
        scores, at = np.array([item["score"] for item in proposed["objects"]]), self.model.threshold
        return float((1 - abs(scores - at) / max(1e-6, min(at, 1 - at))).clip(0).sum())

    def disagreement(self, proposed: Mapping[str, Any], labels: Labels) -> float:
        """How far another class leads the label; or the labels and finds that lack a partner."""
        if self._names_class:
            return float(proposed["classes"][0][1] - dict(proposed["classes"]).get(labels.label, 0))
        found = [item for item in proposed["objects"] if item["score"] >= self.model.threshold]
        pred_boxes, gt_boxes = (
            torch.tensor(boxes, dtype=torch.float32).view(-1, 4)
            for boxes in ([item["box"] for item in found], [item.box for item in labels.objects])
        )
        same = np.equal.outer(
            np.array([o["name"] for o in found], str),
            np.array([o.name for o in labels.objects], str),
        )
        fits = (paired_iou(pred_boxes[:, None], gt_boxes).numpy() >= 0.5) & same
        missed = int((~fits.any(0)).sum())
        return missed + sum(
            item["score"] for item, fit in zip(found, fits, strict=True) if not fit.any()
        )
