"""The model behind the app. Importing this takes seconds, so it is done beside the server."""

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
from lightning_plants.inference.activations import activation_map
from lightning_plants.inference.drawing import drawn, heat_over, picture_of
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.predictor import Predictor, open_model
from lightning_plants.inference.result_tables import things_of
from lightning_plants.models.model import Model

LOWEST = 0.05  # the least threshold that the page offers, unless the model's own is lower
_MOST_PROPOSALS, _TOP_CLASSES, _MOST_CORNERS = 5000, 5, 40


class Recogniser:
    def __init__(self, source: str, own_parts: Mapping[str, Any], device: str | None) -> None:
        self.predictor = Predictor(open_model(source, own_parts), device)
        self.model, self._lock = self.predictor.model, threading.Lock()
        self.lowest = min(LOWEST, self.predictor.pipeline().threshold)

    def describe(self) -> dict[str, Any]:
        about = {name: getattr(self.model, name) for name in ("task", "threshold", "class_names")}
        return about | {"lowest": self.lowest, "explains": isinstance(self.model, Model)}

    def _result(self, image: Any, threshold: float) -> Any:
        with self._lock:
            ((_, result),) = self.predictor.pipeline(threshold)([Frame("", image)], threads=1)
        if result.error:
            raise UnreadableImage(result.error)
        return result

    def propose(self, image: Any) -> dict[str, Any]:
        """`objects` with their scores; or `classes` with their probs or shares of pixels."""
        result = self._result(image, self.lowest)
        if self.model.task == "classify":
            best = zip(result.names[:_TOP_CLASSES], result.scores.tolist(), strict=False)
            return {"objects": [], "classes": list(best)}
        if self.model.task == "semantic":
            return {"objects": [], "classes": list(result.shares.items())}
        objects = []
        for thing, _ in zip(things_of(result), range(_MOST_PROPOSALS), strict=False):
            outlines: Any = thing.shape
            thing.shape = [
                own[:: 1 + len(own) // _MOST_CORNERS] for own in outlines if len(own) > 2
            ]
            objects.append(shape_of(thing, score=thing.score).model_dump())
        return {"objects": objects, "classes": []}

    def drawing(self, image: Any, side: int, threshold: float) -> Image.Image:
        return drawn(picture_of(Frame("", image), side), self._result(image, threshold))

    def explanation(self, image: Any, side: int, threshold: float) -> Image.Image:
        require(
            isinstance(self.model, Model), "An exported model cannot be looked into. Open its run."
        )
        shot = Frame("", image)
        with self._lock:
            heat = activation_map(
                self.model, *shot.load(self.model.preprocessing.needed), None, threshold
            )
        return heat_over(picture_of(shot, side), heat)

    def doubt(self, proposed: Mapping[str, Any]) -> float:
        """A narrow lead of the likeliest class; or many objects that score near the threshold."""
        if self.model.task == "classify":
            return float(proposed["classes"][1][1] - proposed["classes"][0][1])
        scores, at = np.array([own["score"] for own in proposed["objects"]]), self.model.threshold
        return float((1 - abs(scores - at) / max(1e-6, min(at, 1 - at))).clip(0).sum())

    def disagreement(self, proposed: Mapping[str, Any], labels: Labels) -> float:
        """How far another class leads the label; or the labels and finds that lack a partner."""
        if self.model.task == "classify":
            return float(proposed["classes"][0][1] - dict(proposed["classes"]).get(labels.label, 0))
        found = [own for own in proposed["objects"] if own["score"] >= self.model.threshold]
        theirs, ours = (
            torch.tensor(boxes, dtype=torch.float32).view(-1, 4)
            for boxes in ([own["box"] for own in found], [own.box for own in labels.objects])
        )
        same = np.equal.outer(
            np.array([o["name"] for o in found], str),
            np.array([o.name for o in labels.objects], str),
        )
        fits = (paired_iou(theirs[:, None], ours).numpy() >= 0.5) & same
        missed = int((~fits.any(0)).sum())
        return missed + sum(
            own["score"] for own, fit in zip(found, fits, strict=True) if not fit.any()
        )
