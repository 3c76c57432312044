"""Predicting on a raster of any size, window by window, at the model's own ground resolution."""

import io
import math
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_plants import geo
from lightning_plants.core.images import UnreadableImage, load_image
from lightning_plants.core.ops import seams
from lightning_plants.core.structures import Detections
from lightning_plants.core.system.threads import map_ahead, with_progress
from lightning_plants.core.tiles import MIN_SIDE, Tile, tiles_of
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.pipeline import Pipeline
from lightning_plants.inference.results import Unreadable
from lightning_plants.inference.wide_windows import widened, widening

PROGRESS = "progress.sqlite"  # in an unfinished job's folder

_SAME_RESOLUTION = 1.1
_SAVED_EVERY = 32  # windows


class Parts(Mapping[Tile, Any]):
    """What was found in each tile of a raster, kept on disk so that a stopped job can go on."""

    def __init__(self, file: Path | None, key: str, tiles: Sequence[Tile]) -> None:
        self._store, self._key, self._tiles = sqlite3.connect(file or ""), key, tiles
        self._store.execute(
            "CREATE TABLE IF NOT EXISTS parts (raster, tile, part, PRIMARY KEY (raster, tile))"
        )

    def _numbers(self, condition: str) -> list[int]:
        query = f"SELECT tile FROM parts WHERE raster = ? AND {condition} ORDER BY tile"
        return [number for (number,) in self._store.execute(query, [self._key])]

    def remaining(self) -> list[Tile]:
        done = set(self._numbers("TRUE"))
        return [tile for tile in self._tiles if tile.number not in done]

    def add(self, tile: Tile, part: Detections | np.ndarray | None) -> None:
        """Keep a tile's objects or class map; or None, if it has no data."""
        file = io.BytesIO()
        if isinstance(part, np.ndarray):
            np.savez_compressed(file, part)
        elif part is not None and (len(part) or not tile.number):
            np.savez(file, *(field.numpy() for field in vars(part).values() if field is not None))
        row = self._key, tile.number, file.getvalue() or None
        self._store.execute("INSERT INTO parts VALUES (?, ?, ?)", row)
        if not self._store.total_changes % _SAVED_EVERY:
            self._store.commit()

    def __getitem__(self, tile: Tile) -> Any:
        query = "SELECT part FROM parts WHERE raster = ? AND tile = ?"
        (content,) = self._store.execute(query, [self._key, tile.number]).fetchone()
        arrays = list(np.load(io.BytesIO(content)).values())
        return arrays[0] if len(arrays) == 1 else Detections(*map(torch.from_numpy, arrays))

    pop = __getitem__  # a part that is not in memory needs no freeing

    def __iter__(self) -> Iterator[Tile]:
        return (self._tiles[number] for number in self._numbers("part IS NOT NULL"))

    def __len__(self) -> int:
        return len(self._numbers("part IS NOT NULL"))

    def close(self) -> None:
        self._store.commit()
        self._store.close()


def is_read_by_windows(frame: Frame, pipeline: Pipeline) -> bool:
    """Whether it is a mosaic, or a raster that may have to be brought to the model's resolution."""
    header = frame.tiff_header
    if not header or pipeline.model.task.labels.is_whole_image or not geo.is_installed():
        return False
    if frame.is_mosaic:
        return True
    if not (header.is_georeferenced and pipeline.preprocessing.ground_resolution):
        return False
    from lightning_plants.geo.raster import Mosaic

    try:
        with Mosaic(frame.path) as mosaic:
            return _tile_side(mosaic, pipeline) != max(mosaic.size) or bool(
                pipeline.preprocessing.tile
            )
    except UnreadableImage:
        return False


def _tile_side(mosaic: Any, pipeline: Pipeline) -> int:
    """The pixels of this raster that show as much ground as a training image did."""
    trained, model = pipeline.preprocessing, pipeline.model
    if pipeline.has_own_tile:
        return trained.tile or max(mosaic.size)
    side = trained.tile or model.sizes.get("photo", trained.image_size)
    if not (trained.ground_resolution and mosaic.place):
        return side
    zoom = trained.ground_resolution / mosaic.place.resolution
    is_other = abs(math.log(zoom)) > math.log(_SAME_RESOLUTION)
    return max(MIN_SIDE, round(side * zoom)) if is_other else side


def predict_mosaic(
    pipeline: Pipeline, frame: Frame, threads: int, goes_on: Callable[[], bool]
) -> Iterator[Any]:
    """Yield a raster's one result, unless `goes_on` stops it first."""
    from lightning_plants.geo.raster import Mosaic

    try:
        with Mosaic(frame.path) as mosaic:
            side, status = _tile_side(mosaic, pipeline), frame.path.stat()
            # One that is smaller than a tile is padded, as enlarging it would change its scale.
            size = max(side, mosaic.size[0]), max(side, mosaic.size[1])
            times = widening(pipeline.model, size, side)
            tiles, stamp = tiles_of(size, side, times), (status.st_size, status.st_mtime_ns)
            key = ascii((frame.name, stamp, side, times, frame.value_range))
            with closing(Parts(pipeline.progress, key, tiles)) as parts:
                left = parts.remaining()
                found = _of_tiles(widened(pipeline, times), frame, mosaic, left, threads)
                for tile, part in with_progress(found, frame.name, len(left)):
                    parts.add(tile, part)
                    if not goes_on():
                        found.close()
                        return
                fields = {"size": mosaic.size, "origin": frame}
                result = pipeline.result_class.assemble(
                    parts, pipeline.model, pipeline.threshold, **fields
                )
    except UnreadableImage as error:
        yield Unreadable(origin=frame, error=str(error))
    else:
        yield result


def _of_tiles(
    pipeline: Pipeline, frame: Frame, mosaic: Any, tiles: Sequence[Tile], threads: int
) -> Any:
    """Yield each tile with its part. Other threads read ahead, and pass over what has no data."""
    from lightning_plants.geo.raster import has_data

    trained, empty = pipeline.preprocessing, list[Tile]()
    threshold = pipeline.threshold * seams.PIECE_SHARE
    singly = replace(pipeline, preprocessing=replace(trained, tile=None), threshold=threshold)

    def read(tile: Tile) -> Any:
        side = min(tile.size[0], trained.image_size)
        raster = mosaic.read(tile.window, (side, side))
        is_needed = has_data(raster) or not tile.number  # every raster has one part at least
        return tile, is_needed and load_image(raster, None, frame.value_range)[0]

    by_number = {tile.number: tile for tile in tiles}

    def frames() -> Iterator[Frame]:
        for tile, image in map_ahead(read, tiles, threads=max(1, threads - 1)):
            if image:
                yield Frame(frame.name, image, tile.number)
            else:
                empty.append(tile)

    for result in singly(frames(), min(threads, 2)):
        if result.error:
            raise UnreadableImage(result.error)
        yield by_number[result.frame], result.as_part(by_number[result.frame], mosaic.size)
        while empty:
            yield empty.pop(), None
    yield from ((tile, None) for tile in empty)
