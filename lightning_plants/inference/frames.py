"""One picture to predict on, and when and where it was taken."""

import contextlib
import math
import posixpath
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from lightning_plants import geo
from lightning_plants.core.errors import UserError
from lightning_plants.core.images import (
    MAX_PIXELS,
    ImageSource,
    Size,
    UnreadableImage,
    exif_time,
    load_image,
    open_image,
)
from lightning_plants.core.rasters import LARGEST_TILE, Header, Tiff
from lightning_plants.core.samples import Sample
from lightning_plants.core.value_range import ValueRange
from lightning_plants.datamodules.formats.layout import fold

# What Pillow and a mangled tag can raise between them. No tag is worth a photo.
_BAD_TAG = (UnreadableImage, KeyError, TypeError, ValueError, ArithmeticError, AttributeError)


class Capture(NamedTuple):
    time: str | None = None  # ISO 8601, by the camera's clock
    latitude: float | None = None  # degrees north
    longitude: float | None = None  # degrees east
    altitude: float | None = None  # metres


class _WeakPixels:
    """Pixels in memory, for as long as something else holds them."""

    def __init__(self, pixels: Any = None) -> None:
        self.get = (lambda: None) if pixels is None else weakref.ref(pixels)

    def __reduce__(self) -> tuple[Any, ...]:
        return _WeakPixels, ()


@dataclass(frozen=True)
class Frame:
    """A photo, or one frame of a video or a camera."""

    name: str  # as results call it
    image: ImageSource | bytes | UnreadableImage | _WeakPixels
    number: int | None = None  # in its video
    seconds: float | None = None  # into the video
    time: str | None = None  # of a camera's frame
    rate: float = 0.0  # of the video's frames, as they are taken from it
    home: Path | None = None  # the folder that the user named, or that holds the file they named
    reload: Callable[[], np.ndarray] | None = None  # decodes a video's frame again
    value_range: ValueRange | None = None  # that of its job's deep images

    @classmethod
    def of(cls, sample: Sample) -> Frame:
        """A data set's photo."""
        return cls(
            str(sample.path), sample.source(), home=sample.root, value_range=sample.value_range
        )

    @property
    def file_name(self) -> str:
        """What files about it are named after."""
        return self.name if self.number is None else f"{self.name}/{self.number:06}.jpg"

    @property
    def path(self) -> Path:
        assert isinstance(self.image, Path)
        return self.image

    @property
    def is_tiff(self) -> bool:
        return isinstance(self.image, Path) and self.image.suffix.lower() in (".tif", ".tiff")

    @cached_property
    def tiff_header(self) -> Header | None:
        """Its header, of any size, if it is a TIFF file that is stored upright."""
        if self.is_tiff:
            # Each decoder has errors of its own, and reading the pixels will name the cause.
            with contextlib.suppress(Exception), self.path.open("rb") as file:
                header = Tiff(file).header
                return header if header.orientation == 1 else None
        return None

    @property
    def is_mosaic(self) -> bool:
        """Whether it is a large raster, which is read by windows and not as a whole."""
        if not (header := self.tiff_header):
            return False
        is_large = max(header.size) > LARGEST_TILE and header.is_georeferenced
        return (is_large or math.prod(header.size) > MAX_PIXELS) and geo.is_installed()

    def georeference(self) -> Any:
        """Where it lies, if it is a raster with a CRS and the `geo` extra is there to tell."""
        if not (self.tiff_header and self.tiff_header.is_georeferenced and geo.is_installed()):
            return None
        from lightning_plants.geo.raster import Mosaic

        with contextlib.suppress(UnreadableImage), Mosaic(self.path) as mosaic:
            return mosaic.place
        return None

    def glimpses(self) -> list[Any]:
        """What shows its values: itself, or windows of a mosaic."""
        if not self.is_mosaic:
            return [self.image]
        from lightning_plants.geo.raster import Mosaic

        with contextlib.suppress(UnreadableImage), Mosaic(self.path) as mosaic:
            return mosaic.glimpses
        return []

    def load(self, needed: Callable[[Size], Size] | None = None) -> tuple[Image.Image, Size]:
        """Decode it, as `load_image` does."""
        if needed and self.is_mosaic:
            from lightning_plants.geo.raster import Mosaic

            with Mosaic(self.path) as mosaic:
                (width, height), size = needed(mosaic.size), mosaic.size
                small = mosaic.read((0, 0, *size), (min(width, size[0]), min(height, size[1])))
            return load_image(small, None, self.value_range)[0], size
        image = self.image.get() if isinstance(self.image, _WeakPixels) else self.image
        if isinstance(image, UnreadableImage):
            raise image
        if image is None and self.reload is None:
            raise UserError(
                f"The pixels of '{self.name}' are no longer in memory. Plot each result as "
                "`stream` gives it, or give `predict` a list."
            )
        pixels: Any = self.reload() if image is None and self.reload else image
        return load_image(pixels, needed, self.value_range)

    def without_pixels(self) -> Frame:
        """A copy that keeps no picture in memory alive, so that results can pile up."""
        in_memory = isinstance(self.image, np.ndarray | Image.Image)
        return replace(self, image=_WeakPixels(self.image)) if in_memory else self

    def with_pixels(self) -> Frame:
        """Undo `without_pixels`, unless they can be decoded again."""
        pixels = self.image.get() if isinstance(self.image, _WeakPixels) else None
        return self if pixels is None or self.reload else replace(self, image=pixels)

    def capture(self) -> Capture:
        """When and where it was taken, as far as the photo's EXIF tags tell."""
        capture = Capture(self.time)
        if isinstance(self.image, Path):
            with contextlib.suppress(*_BAD_TAG), open_image(self.image) as image:
                exif = Image.Image.getexif(image)  # PNG's own would decode the file
                with contextlib.suppress(*_BAD_TAG):
                    capture = Capture(exif_time(exif))
                capture = Capture(capture.time, *_position(exif.get_ifd(ExifTags.IFD.GPSInfo)))
        return capture


class Stems:
    """Gives each image a path of its own, without a suffix, that mirrors the source's."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def __call__(self, frame: Frame) -> str:
        stem, suffix = posixpath.splitext(frame.file_name)
        if frame.number is None:
            while fold(stem) in self._taken:  # a.jpg and a.png; or A.jpg, on most computers
                stem += suffix or "_"
            self._taken.add(fold(stem))
        return stem


def _position(gps: dict[int, Any]) -> tuple[float, float, float | None]:
    tags = ExifTags.GPS

    def degrees(tag: int, side: int, negative: str) -> float:
        value = sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
        return round(-value if str(gps.get(side)).upper().startswith(negative) else value, 8)

    north = degrees(tags.GPSLatitude, tags.GPSLatitudeRef, "S")
    east = degrees(tags.GPSLongitude, tags.GPSLongitudeRef, "W")
    if not (abs(north) <= 90 and abs(east) <= 180 and (north or east)):
        raise ValueError("a camera without a fix writes zeros")
    height = float(gps.get(tags.GPSAltitude, math.nan))
    height *= -1 if gps.get(tags.GPSAltitudeRef) in (1, b"\x01") else 1
    return north, east, round(height, 3) if math.isfinite(height) else None
