"""From frames to results: other threads read and preprocess while this one runs the model."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from lightning_plants.core.images import Size, UnreadableImage, valid_pixels
from lightning_plants.core.ops import seams
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.system.hardware import naming_lack_of_memory, without_tf32
from lightning_plants.core.system.threads import ahead, map_ahead
from lightning_plants.core.tiles import Tile, tiles_of
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.lanes import Lanes
from lightning_plants.inference.results import Result, Unreadable
from lightning_plants.models.model import Model


class _Piece(NamedTuple):
    """One canvas of a frame; or, with none, its failure."""

    frame: Frame
    is_last: bool
    error: str | None = None
    size: Size = (0, 0)
    tile: Any = None
    canvas: np.ndarray | None = None
    valid: Any = None  # the photo's `valid_pixels`


@dataclass
class Pipeline:
    """Call it with frames for their results, which do not depend on the number of threads."""

    result_class: type[Result]
    model: Any
    device: torch.device
    preprocessing: Preprocessing
    threshold: float
    batch_size: int
    seconds: Counter[str] = field(default_factory=Counter)  # spent in each stage so far
    choose_tile: Callable[[Frame], int | None] = lambda frame: None  # for photos that may need them
    has_own_tile: bool = False  # whether the caller has chosen the tiles, or that there are none
    progress: Path | None = None  # the file in which a mosaic's finished tiles are kept

    def tiled(self, side: int | None) -> Pipeline:
        """This pipeline with tiles of this side, if one is given."""
        return replace(self, preprocessing=replace(self.preprocessing, tile=side)) if side else self

    def __call__(self, frames: Iterable[Frame], threads: int) -> Iterator[Any]:
        """Yield each frame's result, in order. One thread does it all serially."""
        frames = self._read(iter(frames))
        if threads > 2 and not self.preprocessing.tile:
            prepared = map_ahead(
                lambda frame: list(self._pieces(frame)), frames, threads=threads - 1
            )
        else:  # tiles are cut as they are needed, so that one large photo is held at a time
            prepared = map(self._pieces, frames)  # type: ignore[arg-type]
        pieces: Iterator[_Piece] = itertools.chain.from_iterable(prepared)
        if threads > 1:
            pieces = ahead(pieces, self.batch_size + 1)
        with Lanes() as lanes:
            yield from self._results(pieces, lanes)

    def _results(self, pieces: Iterator[_Piece], lanes: Lanes) -> Iterator[Any]:
        parts: dict[Tile, Any] = {}
        shares = self.device.type == "cpu" and isinstance(self.model, Model)
        predict = partial(lanes.share, self._predict) if shares else self._predict
        while batch := list(itertools.islice(pieces, self.batch_size)):
            with self.timed("model"):
                outputs = iter(predict([piece.canvas for piece in batch if not piece.error]))
            for piece in batch:
                if piece.error:
                    yield Unreadable(origin=piece.frame, error=piece.error)
                    continue
                with self.timed("results"):
                    (output, is_unknown), kind = next(outputs), self.result_class
                    parts[piece.tile] = kind.restore(output, piece.tile, self.preprocessing)
                    if not piece.is_last:
                        continue
                    fields = {"size": piece.size, "origin": piece.frame}
                    result, parts = kind.assemble(parts, self.model, self.threshold, **fields), {}
                    result = result.as_unknown() if is_unknown else result
                    if piece.valid is not None:
                        result = result.without_gaps(np.asarray(piece.valid.resize(piece.size)))
                yield result

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]

    def _read(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        while True:
            with self.timed("read"):
                frame = next(frames, None)
            if frame is None:
                return
            yield frame

    def _pieces(self, frame: Frame) -> Iterator[_Piece]:
        try:
            with self.timed("read"):
                image, size = frame.load(self.preprocessing.needed)
            tiles = tiles_of(size, self.preprocessing.tile)
            canvases = self.preprocessing.canvases(image, size, tiles, frame.name)
        except UnreadableImage as error:
            yield _Piece(frame, True, str(error))
            return
        for tile in tiles:
            with self.timed("preprocess"):
                canvas = next(canvases)
            yield _Piece(frame, tile is tiles[-1], None, size, tile, canvas, valid_pixels(image))

    def _predict(self, canvases: Sequence[Any]) -> list[Any]:
        if not canvases:
            return []
        threshold = self.threshold * (seams.PIECE_SHARE if self.preprocessing.tile else 1)
        with torch.no_grad(), without_tf32, naming_lack_of_memory():
            pixels = torch.from_numpy(np.stack(canvases)).to(self.device).permute(0, 3, 1, 2)
            images = self.preprocessing.normalise(pixels)
            return list(zip(*self.model.predict_with_unknown(images, threshold), strict=True))
