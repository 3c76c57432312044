"""A trained model behind the app. Importing this takes seconds, so it is done beside the server."""

import itertools
import threading
from collections.abc import Mapping
from typing import Any

from PIL import Image

from lightning_plants.app.labels import shape_of, simplified
from lightning_plants.core.errors import require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.core.labels import IMAGE_CLASS
from lightning_plants.inference.activations import activation_map
from lightning_plants.inference.drawing import heat_over, picture_of
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.predictor import load, run_sources
from lightning_plants.models.model import Model

LOWEST = 0.05  # the least threshold that the page offers, unless the model's own is lower
_MOST_PROPOSALS = 5000


class Recogniser:
    """Proposes, draws and explains for the page."""

    def __init__(self, source: Any, parts: Mapping[str, Any], device: str | None) -> None:
        self.predictor, self.source = load(source, device, **parts), source
        self.model, self._lock = self.predictor.model, threading.Lock()
        self.lowest = min(LOWEST, self.predictor.pipeline().threshold)
        self._choose_tile = self.predictor.pipeline().choose_tile
        self._names_class = self.model.task.labels == IMAGE_CLASS

    def describe(self) -> dict[str, Any]:
        """What the page needs to know of the model."""
        task = self.model.task
        return {
            "path": str(self.source),
            "threshold": self.model.threshold,
            "class_names": self.model.class_names,
            "lowest": self.lowest,
            "explains": isinstance(self.model, Model),
            "finds_objects": task.labels.has_objects,
            "finds_points": task.labels.is_points,
            "measures": task.is_measured and not task.labels.is_points,
            "names_class": self._names_class,
            "unit": task.result_class().summary_unit,
        }

    def _result(self, frame: Frame, threshold: float) -> Any:
        pipeline = self.predictor.pipeline(threshold if self.model.task.labels.has_objects else 0)
        pipeline.choose_tile = self._choose_tile
        with self._lock:
            (result,) = run_sources(pipeline, [frame], threads=1)
        if result.error:
            raise UnreadableImage(result.error)
        return result

    def propose(self, frame: Frame) -> dict[str, Any]:
        """`objects` with their scores; or `classes` with their probabilities, shares or numbers."""
        result, objects = self._result(frame, self.lowest), []
        for thing in itertools.islice(result.things(), _MOST_PROPOSALS):
            thing.shape = simplified(thing.shape)
            marks = {"score": thing.score, "point": self.model.task.labels.is_points}
            objects.append(shape_of(thing).model_dump() | marks)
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
