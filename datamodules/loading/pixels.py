"""Where a data set's decoded images live: on the device, in the disk cache, or nowhere."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, chain, groupby
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lightning_plants.core.images import Size
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.hardware import free_memory
from lightning_plants.core.system.threads import cores, map_ahead
from lightning_plants.core.tiles import tiles_of
from lightning_plants.datamodules.loading.cache import cached_rows
from lightning_plants.datamodules.loading.tiling import tiled
from lightning_plants.datamodules.shapes import draw_on

Place = Literal["auto", "device", "disk", "none"]
_DEVICE_SHARE = 0.25  # of a GPU's free memory; the model needs the rest
_UPLOAD_ROWS = 64
_PIXELS_AT_ONCE = 400_000_000  # of photos that are being tiled, or wait to be written

Decode = Callable[[Sample, Callable[[Size], Size]], Image.Image]


def is_resident(size: int, place: Place, device: torch.device) -> bool:
    """Whether images of so many bytes are kept on the device."""
    if place != "auto":
        return place == "device"
    return device.type == "cuda" and size < _DEVICE_SHARE * free_memory(device)


class Pixels:
    """The letterboxed images of some samples. Every place gives the same pixels.

    Args:
        samples: The photos to serve, whole or as the tiles that `preprocessing` asks for.
        preprocessing: How a photo becomes a canvas.
        place: `auto` is the device if it is a GPU with room, then the disk, then none.
        limit: Bytes that the disk caches may take together.
        first_decode: Stands in for decoding while the cache is built, to check the photo too.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        preprocessing: Preprocessing,
        place: Place = "none",
        limit: int = 0,
        first_decode: Decode | None = None,
    ) -> None:
        self.preprocessing, self.place = preprocessing, place
        self.device = torch.device("cpu")
        tiles = cache(partial(tiles_of, side=preprocessing.tile))
        *firsts, rows = accumulate((len(tiles(sample.size)) for sample in samples), initial=0)
        self._row_of = {sample.name: row for sample, row in zip(samples, firsts, strict=True)}
        self._resident: Tensor | None = None
        self._cached: np.ndarray | None = None
        if place != "none":
            cached = cached_rows(
                [
                    str(samples[0].root),
                    (preprocessing.stretch, preprocessing.crop, preprocessing.tile),
                    preprocessing.bands,
                    [(sample.name, sample.stamp, _region_checksum(sample)) for sample in samples],
                    {sample.value_range for sample in samples} - {None},
                ],
                (rows, *preprocessing.canvas_bytes),
                lambda: self._canvases(
                    tiled(samples, preprocessing.tile), first_decode or Sample.load
                ),
                limit,
            )
            self._cached = None if cached is None else cached.view(preprocessing.canvas_type)

    @property
    def where(self) -> Place:
        """The place in use."""
        if self._resident is not None:
            return "device"
        return "none" if self._cached is None else "disk"

    def to(self, device: torch.device) -> Pixels:
        """Serve batches for `device`, and move there if that was asked for or fits."""
        if self._resident is not None and device == self.device:
            return self
        self.device, self._resident, cached = device, None, self._cached
        if cached is not None and is_resident(cached.nbytes, self.place, device):
            self._resident = torch.empty(
                cached.shape, dtype=getattr(torch, cached.dtype.name), device=device
            )
            for start in range(0, len(cached), _UPLOAD_ROWS):
                rows = slice(start, start + _UPLOAD_ROWS)
                self._resident[rows] = torch.from_numpy(np.array(cached[rows]))
        return self

    def fetch(
        self, samples: Sequence[Sample], corners: Any = None, window: int | None = None
    ) -> np.ndarray:
        """Fetch a batch's pixels on the host, or its rows if they are resident. Thread-safe.

        With a `window`, they are those of the squares at the (B, 2) `corners`.
        """
        rows = [self._row_of[s.name] + (s.tile.number if s.tile else 0) for s in samples]
        if self._resident is not None:
            return np.column_stack([rows, corners]) if window else np.array(rows)
        cached = self._cached
        canvases = (
            self._canvases(samples, Sample.load)
            if cached is None
            else (cached[row] for row in rows)
        )
        if window:
            places = zip(canvases, corners, strict=True)
            canvases = (canvas[y : y + window, x : x + window] for canvas, (x, y) in places)
        return np.stack(list(canvases))

    def images(self, fetched: Tensor, window: int | None = None) -> Tensor:
        """(B, C, S, S) from 0 to 255, from what `fetch` gave, once that is on the device."""
        if self._resident is not None and window:
            row, x, y = fetched[:, :, None, None].unbind(1)
            steps = torch.arange(window, device=fetched.device)
            fetched = self._resident[row, y + steps[:, None], x + steps]
        elif self._resident is not None:
            fetched = self._resident[fetched]
        return fetched.permute(0, 3, 1, 2)

    def _canvases(self, samples: Sequence[Sample], decode: Decode) -> Iterator[np.ndarray]:
        """Decode and letterbox the samples, a photo once for each run of its tiles."""
        preprocessing = self.preprocessing

        def cut(run: list[Sample]) -> list[np.ndarray]:
            photo = run[0].photo or run[0]
            image = decode(photo, preprocessing.needed)
            canvases = preprocessing.canvases(image, photo.size, [s.tile for s in run], photo.name)
            return list(map(self._blackened, run, canvases))

        threads = None
        if preprocessing.tile:
            largest = max(math.prod(preprocessing.needed((s.photo or s).size)) for s in samples)
            threads = min(cores(), max(1, _PIXELS_AT_ONCE // (3 * largest)))
        runs = (list(run) for _, run in groupby(samples, lambda sample: sample.name))
        return chain.from_iterable(map_ahead(cut, runs, threads=threads))

    def _blackened(self, sample: Sample, canvas: np.ndarray) -> np.ndarray:
        if not sample.region:
            return canvas
        width, height = size = self.preprocessing.fitted(sample.size)
        kept = np.any([draw_on(sample, shape, size) for shape in sample.region], 0)
        canvas = canvas.copy()
        canvas[:height, :width] *= kept[..., None]
        return canvas


def _region_checksum(sample: Sample) -> int:
    if not sample.region:
        return 0
    plain = [s if isinstance(s, dict) else [o.tolist() for o in s] for s in sample.region]
    return zlib.crc32(repr(plain).encode())
