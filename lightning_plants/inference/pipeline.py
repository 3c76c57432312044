"""From shots to results: other threads read and preprocess while this one runs the model."""

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from lightning_plants.core.images import Size, UnreadableImage
from lightning_plants.core.ops import seams
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.system.threads import ahead, map_ahead
from lightning_plants.core.tiles import Tile, tiles_of
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.results import (
    ClassPrediction,
    PixelPrediction,
    Prediction,
    Result,
    Unreadable,
)


class _Piece(NamedTuple):
    """One canvas of a shot; or, with none, its failure."""

    shot: Frame
    is_last: bool
    error: str | None = None
    size: Size = (0, 0)
    tile: Any = None
    canvas: np.ndarray | None = None


@dataclass
class Pipeline:
    """The batches, and so the results, do not depend on the number of threads."""

    model: Any
    device: torch.device
    preprocessing: Preprocessing
    threshold: float
    batch_size: int
    seconds: Counter[str] = field(default_factory=Counter)  # spent in each stage so far

    def __call__(self, shots: Iterable[Frame], threads: int) -> Iterator[tuple[Frame, Result]]:
        """Each shot with its result, in order. One thread does it all serially."""
        shots = self._read(iter(shots))
        if threads > 2 and not self.preprocessing.tile:
            prepared = map_ahead(lambda shot: list(self._pieces(shot)), shots, threads=threads - 1)
        else:  # tiles are cut as they are needed, so that one large photo is held at a time
            prepared = map(self._pieces, shots)  # type: ignore[arg-type]
        pieces: Iterator[_Piece] = itertools.chain.from_iterable(prepared)
        if threads > 1:
            pieces = ahead(pieces, self.batch_size + 1)
        photo = None
        while batch := list(itertools.islice(pieces, self.batch_size)):
            found = iter(self._predict([piece.canvas for piece in batch if not piece.error]))
            for piece in batch:
                shot = piece.shot
                if piece.error:
                    yield shot, Unreadable(source=shot.name, frame=shot.frame, error=piece.error)
                    continue
                with self.timed("results"):
                    photo = photo or _Photo(self, piece.size)
                    photo.add(piece.tile, next(found))
                    result = photo.result(shot) if piece.is_last else None
                if result is not None:
                    photo = None
                    yield shot, result

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]

    def _read(self, shots: Iterator[Frame]) -> Iterator[Frame]:
        while True:
            with self.timed("read"):
                shot = next(shots, None)
            if shot is None:
                return
            yield shot

    def _pieces(self, shot: Frame) -> Iterator[_Piece]:
        try:
            with self.timed("read"):
                image, size = shot.load(self.preprocessing.needed)
        except UnreadableImage as error:
            yield _Piece(shot, True, str(error))
            return
        tiles = tiles_of(size, self.preprocessing.tile)
        for tile in tiles:
            with self.timed("preprocess"):
                canvas = self.preprocessing.letterbox(image, size, tile)
            yield _Piece(shot, tile is tiles[-1], None, size, tile, canvas)

    def _predict(self, canvases: list[Any]) -> list[Any]:
        if not canvases:
            return []
        threshold = self.threshold * (seams.PIECE_SHARE if self.preprocessing.tile else 1)
        with self.timed("model"), torch.no_grad():
            pixels = torch.from_numpy(np.stack(canvases)).to(self.device).permute(0, 3, 1, 2)
            return self.model.predict(self.preprocessing.normalise(pixels), threshold)


class _Photo:
    """Gathers what the model makes of a photo's tiles."""

    def __init__(self, pipeline: Pipeline, size: Size) -> None:
        self.model, self.size, self.threshold = pipeline.model, size, pipeline.threshold
        self.preprocessing = pipeline.preprocessing
        self.parts: dict[Tile, Any] = {}
        self.mask = np.zeros(size[::-1] if self.model.task == "semantic" else 0, np.uint8)

    def add(self, tile: Tile, found: Any) -> None:
        if self.model.task == "semantic":
            labels = self.preprocessing.restore_classes(found, tile.size).numpy()
            self.mask[tile.core_in_photo] = labels[tile.core_at(tile.size)]
        elif self.model.task == "classify":
            self.parts[tile] = found.cpu()
        else:
            self.parts[tile] = self.preprocessing.restore(found, tile.size)

    def result(self, shot: Frame) -> Result:
        names, parts = self.model.class_names, list(self.parts.values())
        of: dict[str, Any] = {"size": self.size, "source": shot.name, "frame": shot.frame}
        if self.model.task == "semantic":
            counts = Image.fromarray(self.mask).histogram()
            return PixelPrediction(self.mask, dict(zip(names, counts, strict=False)), **of)
        if self.model.task == "classify":
            scores, labels = (x.numpy() for x in parts[0].sort(descending=True))
            return ClassPrediction(scores, labels, [names[label] for label in labels], **of)
        found = seams.joined(list(self.parts), parts)
        found = found[found.scores >= self.threshold]
        return Prediction.of(found, names, **of)
