"""`lp.load(run).predict(images)`."""

import itertools
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.core.system.hardware import chosen_device
from lightning_plants.core.system.threads import cores
from lightning_plants.core.tiles import checked_side
from lightning_plants.inference import video
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.onnx.runtime import ExportedModel
from lightning_plants.inference.pipeline import Pipeline
from lightning_plants.inference.sources import Camera, expand
from lightning_plants.models.file import load_model, model_path

log = logging.getLogger(__name__)

BATCH_SIZE = 8
VIDEO_THREADS = 2


def photo_threads() -> int:
    """The model's, and one to decode on each core."""
    return 1 + min(cores(), 16)


class Predictor:
    """A trained model with its own preprocessing, on one device."""

    def __init__(self, model: Any, device: torch.device | str | None = None) -> None:
        self.device = chosen_device(device)
        self.model = model.eval().to(self.device, memory_format=torch.channels_last)

    @property
    def class_names(self) -> list[str]:
        return self.model.class_names

    @property
    def threshold(self) -> float:
        """The score that `fit` chose on validation, which `predict` uses unless told otherwise."""
        return self.model.threshold

    def pipeline(
        self, threshold: float | None = None, batch_size: int = BATCH_SIZE, tile: int | None = None
    ) -> Pipeline:
        """What turns shots into results, with these settings checked."""
        if self.model.task == "pretrain":
            self.model.predict(None)  # which says why it cannot
        threshold = self.threshold if threshold is None else threshold
        require(0 <= threshold <= 1, f"The threshold is {threshold}. Give 0 to 1.")
        require(batch_size > 0, f"The batch size is {batch_size}. Give at least 1.")
        require(not tile or self.model.task != "classify", "Tiles are for boxes and masks.")
        preprocessing = self.model.preprocessing
        if tile is not None:
            preprocessing = replace(preprocessing, tile=checked_side(tile, "The tile"))
        return Pipeline(self.model, self.device, preprocessing, threshold, batch_size)

    def stream(
        self,
        images: Any,
        threshold: float | None = None,
        batch_size: int = BATCH_SIZE,
        *,
        tile: int | None = None,
        threads: int | None = None,
        every: int = 1,
        frames: int | None = None,
    ) -> Iterator[Any]:
        """A result for each photo or frame, in order, as it is made.

        A detector gives `Prediction`s, a classifier `ClassPrediction`s, and a segmenter
        `PixelPrediction`s. A photo that cannot be read gives an `Unreadable`.

        Args:
            images: A file, folder, pattern, video, camera number or address, PIL image or
                (H, W, 3) RGB array; or any iterable of those.
            threshold: The score from which an object counts; by default the model's.
            batch_size: Images or tiles that the model takes at once. A camera's frames go singly.
            tile: The side of the tiles, in the photo's pixels; by default the model's; 0 for none.
            threads: The model's, and those that prepare its images; 1 does all serially.
            every: Take each so-manieth frame of a video or a camera.
            frames: The most frames to take from each.
        """
        require(threads is None or threads > 0, f"`threads` is {threads}. Give 1 or more.")
        pipeline = self.pipeline(threshold, batch_size, tile)
        runs: Any = itertools.groupby(expand(images), lambda item: isinstance(item, Frame) or item)
        for source, shots in runs:
            own, count = pipeline, threads or photo_threads()
            if source is not True:
                shots, count = video.frames(source, every, frames), threads or VIDEO_THREADS
                own = replace(pipeline, batch_size=1) if isinstance(source, Camera) else pipeline
            for _, result in own(shots, count):
                if result.error:
                    log.warning("%s", result.error)
                yield result

    def predict(
        self,
        images: Any,
        threshold: float | None = None,
        batch_size: int = BATCH_SIZE,
        **options: Any,
    ) -> list[Any]:
        """The results of `stream`, as a list. If no image at all can be read, that is raised."""
        results = []
        for result in self.stream(images, threshold, batch_size, **options):
            if result.source == Camera.name and not (options.get("frames") or result.error):
                raise UserError("A camera has no end. Use `stream`, or give `frames`.")
            results.append(result)
        if results and all(result.error for result in results):
            raise UnreadableImage(results[0].error)
        return results


def open_model(source: Path | str, own_parts: Mapping[str, str | None] | None = None) -> Any:
    """The model in a run folder, a model file or an exported one."""
    path = model_path(source)
    return ExportedModel(path) if path.suffix.lower() == ".onnx" else load_model(path, own_parts)


def load(
    source: Path | str,
    device: torch.device | str | None = None,
    *,
    backbone: str | None = None,
    neck: str | None = None,
    head: str | None = None,
) -> Predictor:
    """Open a run folder, a model file or an .onnx file. It runs no code from the file.

    `backbone`, `neck` and `head` give `module:factory` for parts of your own.
    """
    return Predictor(open_model(source, {"backbone": backbone, "neck": neck, "head": head}), device)
