"""`lp.load(run).predict(images)`."""

import copy
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.core.system.hardware import chosen_device
from lightning_plants.core.system.output_folder import PathLike
from lightning_plants.core.system.threads import cores
from lightning_plants.core.tiles import MIN_SIDE, checked_side
from lightning_plants.core.value_range import checked_range
from lightning_plants.inference import mosaics, video
from lightning_plants.inference.auto_tiles import TileChooser
from lightning_plants.inference.fps import FpsMeter
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.job_range import with_value_range
from lightning_plants.inference.onnx.runtime import ExportedModel
from lightning_plants.inference.pipeline import Pipeline
from lightning_plants.inference.result_list import Results
from lightning_plants.inference.sources import Camera, Item, Video, expand
from lightning_plants.models.file import import_parts, load_model, model_path, parts_of
from lightning_plants.models.folding import fold_fixed_norms, has_norms_to_fold
from lightning_plants.models.model import Model

log = logging.getLogger(__name__)

BATCH_SIZE = 8
_VIDEO_THREADS = 2


def run_sources(
    pipeline: Pipeline,
    items: Iterable[Item],
    threads: int | None = None,
    every: int = 1,
    frames: int | None = None,
    meters: dict[str, FpsMeter] | None = None,
    goes_on: Callable[[], bool] = lambda: True,
    value_range: Any = None,
) -> Iterator[Any]:
    """Put photos, videos and cameras through a pipeline, and yield their results in order.

    `meters` gets each video's frame rates. No new image is read once `goes_on` returns false.
    """
    require(threads is None or threads > 0, f"--threads is {threads}. Give 1 or more.")

    asked, trained = checked_range(value_range, "--value_range"), pipeline.preprocessing
    items = with_value_range(items, trained.value_range, asked, bool(trained.bands))

    def until_stopped(things: Iterable[Any]) -> Iterator[Any]:
        return itertools.takewhile(lambda _: goes_on(), things)

    def way(item: Item) -> Any:
        is_photo = isinstance(item, Frame) and not mosaics.is_read_by_windows(item, pipeline)
        return pipeline.choose_tile(item) if is_photo else item  # type: ignore[arg-type]

    photo_threads = threads or 1 + min(cores(), 16)  # one for the model, and one on each core

    for source, photos in itertools.groupby(until_stopped(items), way):
        if isinstance(source, Frame):
            for photo in photos:
                yield from mosaics.predict_mosaic(pipeline, photo, photo_threads, goes_on)
            continue
        if not isinstance(source, Video | Camera):
            yield from pipeline.tiled(source)(photos, photo_threads)
            continue
        batch_size = 1 if isinstance(source, Camera) else pipeline.batch_size
        with closing(video.frames(source, every, frames)) as decoded:
            first = next(decoded)
            fitting = replace(pipeline.tiled(pipeline.choose_tile(first)), batch_size=batch_size)
            meter = FpsMeter(fitting, threads or _VIDEO_THREADS)
            if meters is not None:
                meters[source.name] = meter
            yield from meter(until_stopped(itertools.chain([first], decoded)))


@torch.no_grad()
def runs_alike(model: Model, device: str) -> bool:
    """Whether a model predicts on a device as on the CPU. Apple's GPU lacks some operations."""
    images, results = model.preprocessing.test_pattern(torch.device("cpu")), []
    try:
        for place in ("cpu", device):
            own, pixels = copy.deepcopy(model).eval().to(place), images.to(place)
            own.predict_with_unknown(pixels, 1e-4)
            results.append(own.encoder(pixels).pooled.cpu())
    except RuntimeError, TypeError:
        return False
    return bool((results[0] - results[1]).norm() <= 1e-2 * results[0].norm())


class Predictor:
    """A trained model with its own preprocessing, on one device.

    With `folds`, it predicts through a copy whose BatchNorms are folded into their convolutions.
    """

    def __init__(
        self, model: Any, device: torch.device | str | None = None, folds: bool = False
    ) -> None:
        self.device, self._folds = chosen_device(device), folds
        if device is None and torch.backends.mps.is_available() and isinstance(model, Model):
            self.device = torch.device("mps" if runs_alike(model, "mps") else "cpu")
        self.model = model.eval().to(self.device, memory_format=torch.channels_last)
        self.path: Path | None = None  # of its file, by which it serves wherever a model does
        self.user_parts: dict[str, str] = {}

    def __fspath__(self) -> str:
        require(self.path is not None, "This model has no file. Write one with `lp.save_model`.")
        return str(self.path)

    def __repr__(self) -> str:
        parts, count = self.model.architecture, len(self.class_names)
        return f"<{self.model.task} model: {parts.backbone}, {parts.head} head, {count} classes>"

    @property
    def class_names(self) -> list[str]:
        return self.model.class_names

    @property
    def threshold(self) -> float:
        """The score that `fit` chose on validation, which `predict` uses unless told otherwise."""
        return self.model.threshold

    @cached_property
    def _fast_model(self) -> Any:
        if not (self._folds and isinstance(self.model, Model) and has_norms_to_fold(self.model)):
            return self.model
        model = copy.deepcopy(self.model).requires_grad_(False)
        fold_fixed_norms(
            model.encoder, model.preprocessing.image_size, channels=model.preprocessing.channels
        )
        return model

    def pipeline(
        self, threshold: float | None = None, batch_size: int = BATCH_SIZE, tile: int | None = None
    ) -> Pipeline:
        """What turns frames into results, with these settings checked."""
        task, preprocessing = self.model.task, self.model.preprocessing
        usual = self.threshold if task.labels.has_objects else 0.0
        threshold = usual if threshold is None else threshold
        require(0 <= threshold <= 1, f"The threshold is {threshold}. Give 0 to 1.")
        require(batch_size > 0, f"The batch size is {batch_size}. Give at least 1.")
        require(not (tile and task.labels.is_whole_image), "Tiles are for boxes and masks.")
        if tile is not None:
            preprocessing = replace(preprocessing, tile=checked_side(tile, "The tile"))
        kind, model = task.result_class(), self._fast_model
        pipeline = Pipeline(kind, model, self.device, preprocessing, threshold, batch_size)
        pipeline.has_own_tile = tile is not None and (not tile or tile != model.preprocessing.tile)
        if tile is None and task.labels.has_objects and model.sizes and not preprocessing.tile:
            side = max(model.sizes["photo"], MIN_SIDE)
            share = max(1, model.sizes["object"]) / model.sizes["photo"]
            pipeline.choose_tile = TileChooser(replace(pipeline, threshold=usual), side, share)
        return pipeline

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
        value_range: float | Sequence[float] | None = None,
    ) -> Iterator[Any]:
        """Yield a result for each photo or frame, in order, as it is made.

        Each is of the task's own class; a photo that cannot be read gives an `Unreadable`. A result
        keeps no pixels alive, so plot that of a camera's frame before taking the next.

        Args:
            images: A file, folder, pattern, video, camera number or address, PIL image or
                (H, W, 3) RGB array; or any iterable of those.
            threshold: The score from which an object counts; by default the model's. A photo
                whose likeliest class scores less is `unknown`.
            batch_size: Images or tiles that the model takes at once. A camera's frames go singly.
            tile: The side of the tiles, in the photo's pixels; 0 for none. By default the
                model's, or chosen for photos that are far larger than its training ones.
            threads: The model's, and those that prepare its images; 1 does all serially.
            every: Take each so-manieth frame of a video or a camera.
            frames: The most frames to take from each.
            value_range: White, or (black, white), in images of more than 8 bits; by default the
                model's, unless they are of another depth.
        """
        pipeline = self.pipeline(threshold, batch_size, tile)
        items = expand(images) if isinstance(images, Iterator) else list(expand(images))
        for result in run_sources(pipeline, items, threads, every, frames, value_range=value_range):
            if result.error:
                log.warning("%s", result.error)
            yield replace(result, origin=result.origin.without_pixels())

    def predict(
        self,
        images: Any,
        threshold: float | None = None,
        batch_size: int = BATCH_SIZE,
        **options: Any,
    ) -> Results:
        """The results of `stream`, as a list. If no image at all can be read, that is raised."""
        results = Results((), self.model.task, self.class_names)
        for result in self.stream(images, threshold, batch_size, **options):
            if result.source == Camera.name and not (options.get("frames") or result.error):
                raise UserError("A camera has no end. Use `stream`, or give `frames`.")
            if not isinstance(images, Iterator):  # whose pictures may not all fit in memory
                result = replace(result, origin=result.origin.with_pixels())
            results.append(result)
        if results and all(result.error for result in results):
            raise UnreadableImage(results[0].error)
        return results


def open_model(
    source: PathLike,
    parts: Mapping[str, str | None] | None = None,
    device: torch.device | None = None,
) -> Any:
    """The model in a run folder, a model file, a checkpoint or an exported file."""
    path = model_path(source)
    if path.suffix.lower() != ".onnx":
        return load_model(path, parts)
    import_parts(parts_of(source, parts))
    return ExportedModel(path, device)


def load(
    source: PathLike,
    device: torch.device | str | None = None,
    *,
    backbone: str | None = None,
    neck: str | None = None,
    head: str | None = None,
) -> Predictor:
    """Open a run, a model file, a checkpoint or an .onnx file. It runs no code from the file.

    `backbone`, `neck` and `head` give `module:factory` for parts of your own.
    """
    parts = parts_of(source, {"backbone": backbone, "neck": neck, "head": head})
    predictor = Predictor(open_model(source, parts, chosen_device(device)), device, folds=True)
    predictor.path, predictor.user_parts = model_path(source).absolute(), parts
    return predictor
