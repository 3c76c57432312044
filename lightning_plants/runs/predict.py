"""One `lightning predict`, from its sources to the files in its folder."""

import argparse
import gc
import itertools
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import torch

from lightning_plants.cli import options
from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.system.hardware import keep_freed_memory
from lightning_plants.core.system.threads import map_ahead, with_progress
from lightning_plants.inference import result_tables, video
from lightning_plants.inference.drawing import drawn, picture_of
from lightning_plants.inference.fps import FpsMeter
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.predictor import VIDEO_THREADS, Predictor, open_model, photo_threads
from lightning_plants.inference.result_files import DRAWN_SIDE, FORMATS, ImageFiles, Stems
from lightning_plants.inference.sources import Camera, Item, Video
from lightning_plants.models.folding import fold_fixed_norms
from lightning_plants.models.model import Model
from lightning_plants.training.run_folder import RunFolder

_LARGEST_JPEG = 65_000


def _fold_norms(model: Model, device: torch.device) -> None:
    side, encoder = model.preprocessing.image_size, model.requires_grad_(False).encoder
    stripes = torch.arange(3 * side**2, device=device).sin().view(1, 3, side, side)

    def probe() -> torch.Tensor:
        features = encoder(stripes)
        return torch.cat([own.flatten() for own in (features.pooled, *features.maps)])

    fold_fixed_norms(encoder, probe)


class PredictionRun:
    """Everything that can be refused is checked before the folder is made."""

    def __init__(self, given: argparse.Namespace, items: list[Item]) -> None:
        keep_freed_memory()
        self.given, self.photos = given, [item for item in items if isinstance(item, Frame)]
        self.videos = [item for item in items if not isinstance(item, Frame)]
        predictor = Predictor(open_model(given.model, vars(given)), given.device)
        self.pipeline = predictor.pipeline(given.threshold, given.batch_size, given.tile)
        if isinstance(predictor.model, Model):
            _fold_norms(predictor.model, predictor.device)
        self.task, self.names = predictor.model.task, predictor.class_names
        self.formats = (given.format - {"csv"}) | ({"masks"} if self.task == "semantic" else set())
        require(
            self.formats <= set(FORMATS[self.task]),
            f"A model that is trained to {self.task} cannot write "
            f"{comma_list(sorted(self.formats - set(FORMATS[self.task])))}. "
            f"Its formats: {comma_list(['csv', *FORMATS[self.task]])}.",
        )
        if self.videos:
            video.libraries()
        self.out = RunFolder.claim(given.out, "predict")
        self.totals: Counter[str] = Counter()
        self.unreadable: list[str] = []
        self.paces: dict[str, FpsMeter] = {}
        self.done = self.stopped_by = 0

    def run(self) -> int:
        self._mark(finished=False)
        gc.freeze()
        gc.enable()
        started, side = (
            time.perf_counter(),
            _LARGEST_JPEG if self.pipeline.preprocessing.tile else DRAWN_SIDE,
        )
        self.stems = Stems()
        self.files = ImageFiles(self.out, self.formats, self.names, side * self.given.draw)
        with ExitStack() as stack:
            stack.callback(gc.unfreeze)
            stack.enter_context(self._stopping_between_images())
            tables = [result_tables.tables(self.out, self.task, self.names, bool(self.videos))]
            tables += (
                [result_tables.coco_file(self.out, self.names)] if "coco" in self.formats else []
            )
            self.tables = list(map(stack.enter_context, tables))
            self._photos()
            for source in self.videos:
                if not self.stopped_by:
                    self._frames(source)
        # Ctrl-C is how a camera's run ends.
        is_cut = self.stopped_by and not any(isinstance(own, Camera) for own in self.videos)
        self._mark(finished=not is_cut)
        self._summarise(time.perf_counter() - started)
        if is_cut:
            print("Stopped early. The files hold the images so far.", file=sys.stderr)
            return 128 + self.stopped_by
        return options.INCOMPLETE if self.unreadable else 0

    @contextmanager
    def _stopping_between_images(self) -> Iterator[None]:
        """A first signal lets every file end whole. A second acts as usual."""

        def restore() -> None:
            for number, handler in before.items():
                signal.signal(number, handler)

        def stop(number: int, _: Any) -> None:
            self.stopped_by = number
            restore()

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            restore()

    def _until_stopped(self, items: Any) -> Iterator[Any]:
        return itertools.takewhile(lambda _: not self.stopped_by, items)

    def _photos(self) -> None:
        def with_files(job: tuple[Frame, Any, str]) -> tuple[Frame, Any]:
            self.files(*job)
            return job[:2]

        threads = self.given.threads or photo_threads()
        results: Any = self.pipeline(self._until_stopped(self.photos), threads)
        if self.formats or self.given.draw:
            jobs = ((shot, result, self.stems(shot)) for shot, result in results)
            is_large = self.pipeline.preprocessing.tile
            results = map(with_files, jobs) if is_large else map_ahead(with_files, jobs)
        for pair in with_progress(results, "Predicting" * bool(self.photos), len(self.photos)):
            self._record(*pair)

    def _frames(self, source: Video | Camera) -> None:
        given, writer = self.given, None
        pipeline = (
            replace(self.pipeline, batch_size=1) if isinstance(source, Camera) else self.pipeline
        )
        pace = self.paces[source.name] = FpsMeter(pipeline, given.threads or VIDEO_THREADS)
        with ExitStack() as stack:
            shots = stack.enter_context(closing(video.frames(source, given.every, given.frames)))
            results = stack.enter_context(closing(pace(self._until_stopped(shots))))
            for shot, result in with_progress(results, source.name, given.frames):
                self.files(shot, result, self.stems(shot))
                self._record(shot, result)
                if given.draw and not result.error:
                    remark = f"{pace.fps:.1f} FPS" * bool(pace.fps)
                    picture = drawn(picture_of(shot, 2 * DRAWN_SIDE), result, remark)
                    if writer is None:
                        path = self.out / "drawn" / f"{self.stems(Frame(source.name, b''))}.mp4"
                        writer = video.VideoWriter(path, shot.rate, picture.size)
                        stack.callback(writer.close)
                    writer.add(picture)

    def _record(self, shot: Frame, result: Any) -> None:
        for add in self.tables:
            add(shot, result)
        if result.error:
            print(f"Unreadable: {result.error}", file=sys.stderr)
            self.unreadable.append(shot.name)
            return
        self.done += 1
        if self.task != "semantic":
            self.totals.update([result.name] if self.task == "classify" else result.names)

    def _mark(self, finished: bool) -> None:
        options.mark_results(
            self.out,
            "predict",
            model=self.given.model,
            threshold=self.pipeline.threshold,
            tile=self.pipeline.preprocessing.tile,
            finished=finished,
            images=self.done,
            unreadable=self.unreadable,
            videos={name: pace.figures for name, pace in self.paces.items()},
        )

    def _summarise(self, seconds: float) -> None:
        found = comma_list(f"{count} {name}" for name, count in self.totals.most_common())
        if self.task in ("detect", "segment"):
            found = f"{found or 'nothing'} at a score of {self.pipeline.threshold:g} or more"
        images = f"{self.done} image{'s' * (self.done != 1)}"
        pace = f"{images} in {seconds:.1f} s, {self.done / seconds:.1f} a second"
        print(f"{pace}: {found}" if found else pace)
        for name, own in self.paces.items():
            print(f"{name}: {own}")
        written = sorted(path.name + "/" * path.is_dir() for path in self.out.iterdir())
        print(f"Written to {self.out}: {', '.join(written)}")
        if self.unreadable:
            count = len(self.unreadable)
            print(
                f"{count} could not be read, and not counted: {comma_list(self.unreadable, 5)}",
                file=sys.stderr,
            )
