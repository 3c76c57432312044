"""A TIFF of any size, read by windows."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from lightning_plants.core.errors import UserError, first_line
from lightning_plants.core.images import Size, UnreadableImage
from lightning_plants.core.rasters import Raster, Stack
from lightning_plants.core.samples import evenly
from lightning_plants.core.tiles import Window, tiles_of
from lightning_plants.geo.georeference import Georeference

# Files beside a raster are not opened, as they can name any other source, on the network too.
_GDAL = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}
_CACHE_BYTES = {True: 64 << 20, False: 256 << 20}  # by whether it is stored in tiles, or in rows
_MOST_BLENDED = 8  # a window that is reduced further, as for a map, is subsampled
_GLIMPSES, _GLIMPSE_SIDE, _MOST_TRIED = 16, 256, 400


class Mosaic:
    """An open raster, within its `with` block. Several threads may read it at once."""

    def __init__(self, path: Path) -> None:
        self.path, self._of_thread = path.absolute(), dict[int, Any]()
        self._is_tiled = True
        with self._reading() as file:
            self._is_tiled = file.block_shapes[0][1] < file.width
            self.size: Size = file.width, file.height
            is_placed = file.crs and (file.crs.is_projected or file.crs.is_geographic)
            matrix = np.reshape(tuple(file.transform), (3, 3))
            self.place = Georeference(matrix, file.crs, self.size) if is_placed else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._of_thread.values():
            file.close()

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        try:
            with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES[self._is_tiled], **_GDAL):
                if (thread := threading.get_ident()) not in self._of_thread:
                    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                        file = rasterio.open(self.path, driver="GTiff")
                    if file.tags(ns="OVERVIEWS"):
                        file.close()
                        raise RasterioError("it names another file for its overviews")
                    self._of_thread[thread] = file
                yield self._of_thread[thread]
        except RasterioError as error:
            cause = first_line(error.__cause__ or error)
            raise UnreadableImage(
                f"{self.path}: cannot be read ({cause}). Export it again."
            ) from error

    def require_place(self, purpose: str) -> Georeference:
        if self.place is None:
            raise no_crs(self.path.name, purpose)
        return self.place

    def read(self, window: Window, size: Size | None = None) -> Raster:
        """A window, reduced to `size` through any overviews. What is past the edge has no data."""
        x1, y1, x2, y2 = window
        width, height = size or (x2 - x1, y2 - y1)
        right, bottom = min(x2, self.size[0]), min(y2, self.size[1])
        rows = max(1, round(height * (bottom - y1) / (y2 - y1)))
        columns = max(1, round(width * (right - x1) / (x2 - x1)))
        inside = (y1, bottom), (x1, right)
        how = Resampling.nearest if x2 - x1 > _MOST_BLENDED * width else Resampling.bilinear
        with self._reading() as file:
            samples = np.empty((rows, columns, file.count), file.dtypes[0])
            file.read(window=inside, out=np.moveaxis(samples, 2, 0), resampling=how)
            is_tagged = file.colorinterp[-1] == ColorInterp.alpha
            has_mask = file.mask_flag_enums[0] == [MaskFlags.per_dataset]
            alpha = samples[..., -1] if is_tagged else None
            if has_mask and not is_tagged:
                alpha = file.read_masks(1, window=inside, out_shape=(rows, columns))
            raster = Raster.of(samples, alpha, file.nodata)
        if (rows, columns) == (height, width):
            return raster._replace(stack=Stack(samples, is_tagged))
        more = (0, height - rows), (0, width - columns)
        alpha = np.full((rows, columns), 255, np.uint8) if raster.alpha is None else raster.alpha
        stack = Stack(np.pad(samples, (*more, (0, 0)), "edge"), is_tagged)
        return Raster(stack.samples[..., : raster.samples.shape[2]], np.pad(alpha, more), stack)

    def valid(self, window: Window) -> np.ndarray | None:
        """(H, W) bool: where a window has data; None if everywhere."""
        return None if (alpha := self.read(window).alpha) is None else alpha > 0

    @cached_property
    def glimpses(self) -> list[Raster]:
        """A few small windows with data from all over it, which show its values and bands."""
        tiles = evenly(tiles_of(self.size, _GLIMPSE_SIDE), _MOST_TRIED)
        order = np.random.default_rng(0).permutation(len(tiles))
        windows = filter(has_data, (self.read(tiles[index].window) for index in order))
        return [raster for _, raster in zip(range(_GLIMPSES), windows, strict=False)]


def has_data(raster: Raster) -> bool:
    return raster.alpha is None or bool(raster.alpha.any())


def no_crs(name: str, purpose: str) -> UserError:
    return UserError(
        f"{name} has no CRS, which {purpose} needs. Export it as a GeoTIFF with its georeference; "
        "without one, results are in pixels."
    )


def as_tiff(raster: Raster) -> bytes:
    """A window as a file in memory, with all its bands, and a mask of where it has data."""
    import tifffile

    assert raster.stack is not None
    samples = raster.stack.samples[..., : raster.stack.data_bands]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        is_grey = samples.shape[2] == 1
        layout: Any = None if is_grey else "contig"
        writer.write(samples.squeeze(2) if is_grey else samples, photometric=1, planarconfig=layout)
        if raster.alpha is not None:
            writer.write(raster.alpha > 0, photometric=4, subfiletype=4, metadata=None)
    return file.getvalue()
