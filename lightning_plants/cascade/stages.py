"""The water-deficit cascade (Deng et al., 2024): blur gate, greenery mask, dry plants, ratio."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.errors import comma_list, require, unknown_name
from lightning_plants.core.images import ImageSource, Size, UnreadableImage
from lightning_plants.core.labels import BOXES, IMAGE_CLASS, OUTLINES, PIXEL_CLASSES
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.core.task import tasks_reading
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.predictor import Predictor
from lightning_plants.tasks.detect.result import Prediction

OK, BLURRY, BARE, UNREADABLE = "ok", "blurry", "too_little_greenery", "unreadable"
STAGES = {"gate": (IMAGE_CLASS,), "segmenter": (PIXEL_CLASSES,), "detector": (BOXES, OUTLINES)}
_LEAST_SIDE = 1024  # at which frames are looked at, where they have it


@dataclass(frozen=True)
class Finding:
    """What the cascade makes of a frame. What a stage that did not run would give is None."""

    status: str
    picture: Image.Image | None = None  # the frame, perhaps reduced
    blur: float | None = None  # the gate's probability
    greenery: np.ndarray | None = None  # bool, of the picture's size
    dry: Prediction | None = None  # in the frame's own pixels
    error: str | None = None

    @property
    def coverage(self) -> float | None:
        return None if self.greenery is None else float(self.greenery.mean())

    @property
    def ratios(self) -> tuple[float | None, float | None]:
        if self.dry is None:
            return None, None
        return deficit_ratios(self.dry.boxes, self.dry.size, self.greenery)


def deficit_ratios(
    boxes: np.ndarray, size: Size, greenery: np.ndarray | None
) -> tuple[float, float]:
    """Two measures of the dry share of the greenery. With no mask, all the frame is greenery.

    The first is the paper's summed box area over the greenery's, which overlaps can push past 1.
    The second is the share of the greenery that lies under a box.
    """
    greenery = np.ones((_LEAST_SIDE,) * 2, bool) if greenery is None else greenery
    scaled, covered = boxes * np.divide(greenery.shape[::-1] * 2, size * 2), np.zeros_like(greenery)
    for x1, y1, x2, y2 in scaled.round().astype(int).tolist():
        covered[y1:y2, x1:x2] = True
    area, summed = max(1, int(greenery.sum())), (scaled[:, 2:] - scaled[:, :2]).prod(1).sum()
    return float(summed / area), float((covered & greenery).sum() / area)


class Cascade:
    """Call it with a frame for its `Finding`. A stage that is left out is switched off.

    Args:
        gate: A classifier of clear and blurry frames.
        segmenter: A semantic segmenter. Every class but the background is greenery.
        detector: A detector of dry plants. It sees the greenery alone, on black.
        least_greenery: A frame with a smaller share of it is rejected.
        threshold: The detector's; by default the one that it was saved with.
        blurry: The gate's class for frames to reject; by default the one with "blur" in its name.
    """

    def __init__(
        self,
        gate: Predictor | None = None,
        segmenter: Predictor | None = None,
        detector: Predictor | None = None,
        least_greenery: float = 0.4,
        threshold: float | None = None,
        blurry: str | None = None,
    ) -> None:
        models = zip(STAGES, (gate, segmenter, detector), strict=True)
        self.stages = {name: model for name, model in models if model}
        require(bool(self.stages), "Give at least one of --gate, --segmenter and --detector.")
        for name, stage in self.stages.items():
            task = tasks_reading(STAGES[name][0])[0]
            require(
                stage.model.task.labels in STAGES[name],
                f"The {name} must be a model that is trained to {task}, and this one is "
                f"trained to {stage.model.task}. Are two of the models swapped?",
            )
        self.least_greenery, self.threshold = least_greenery, threshold
        if gate:
            if blurry and blurry not in gate.class_names:
                raise unknown_name("class", blurry, gate.class_names)
            named = [n for n in gate.class_names if re.match(r"(?!no|un).*blur", n.lower())]
            self.blurry = {blurry} if blurry else set(named)
            require(
                0 < len(self.blurry) < len(gate.class_names),
                f"The gate's classes are {comma_list(gate.class_names)}. "
                "Name the one to reject with --blurry.",
            )

    def _needed(self, size: Size) -> Size:
        models = [stage.model.preprocessing for stage in self.stages.values()]
        if any(model.tile for model in models):  # whose side is in the frame's own pixels
            return size
        shown = [side * _LEAST_SIDE // max(size) for side in size]
        width, height = np.max([shown, *(model.needed(size) for model in models)], 0).tolist()
        return width, height

    def load(self, frame: Frame) -> tuple[Image.Image, Size] | Finding:
        try:
            return frame.load(self._needed)
        except UnreadableImage as error:
            return Finding(UNREADABLE, error=str(error))

    def _run(self, stage: str, picture: Image.Image, threshold: float | None = None) -> Any:
        (result,) = self.stages[stage].pipeline(threshold)([Frame("", picture)], threads=1)
        return result

    def blur(self, picture: Image.Image) -> float:
        found = self._run("gate", picture)
        return float(
            sum(x for name, x in zip(found.names, found.scores, strict=True) if name in self.blurry)
        )

    def greenery(self, picture: Image.Image) -> np.ndarray:
        return self._run("segmenter", picture).mask > 0

    def dry(
        self, picture: Image.Image, size: Size, greenery: np.ndarray | None, threshold: float | None
    ) -> Prediction:
        if greenery is not None:
            picture = Image.fromarray(np.asarray(picture) * greenery[..., None])
        found = self._run("detector", picture, threshold)
        scale = np.divide(size * 2, picture.size * 2, dtype=np.float32)
        return replace(found, boxes=found.boxes * scale, size=size, box_masks=None)

    def status(self, blur: float | None, greenery: np.ndarray | None) -> str:
        if blur is not None and blur >= 0.5:
            return BLURRY
        return BARE if greenery is not None and greenery.mean() < self.least_greenery else OK

    def assess(self, loaded: tuple[Image.Image, Size] | Finding) -> Finding:
        if isinstance(loaded, Finding):
            return loaded
        picture, size = loaded
        blur, greenery, dry = self.blur(picture) if "gate" in self.stages else None, None, None
        if "segmenter" in self.stages and self.status(blur, None) == OK:
            greenery = self.greenery(picture)
        if "detector" in self.stages and self.status(blur, greenery) == OK:
            dry = self.dry(picture, size, greenery, self.threshold)
        return Finding(self.status(blur, greenery), picture, blur, greenery, dry)

    def __call__(self, frame: ImageSource | Frame) -> Finding:
        return self.assess(self.load(frame if isinstance(frame, Frame) else Frame("", frame)))

    def stream(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Finding]]:
        for frame, loaded in map_ahead(lambda frame: (frame, self.load(frame)), frames, threads=1):
            yield frame, self.assess(loaded)
