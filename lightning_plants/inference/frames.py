"""One picture to predict on, and when and where it was taken."""

import contextlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from lightning_plants.core.images import ImageSource, Size, UnreadableImage, load_image, open_image

# What Pillow and a mangled tag can raise between them. No tag is worth a photo.
_BAD_TAG = (UnreadableImage, KeyError, TypeError, ValueError, ArithmeticError, AttributeError)


class Capture(NamedTuple):
    time: str | None = None  # ISO 8601, by the camera's clock
    latitude: float | None = None  # degrees north
    longitude: float | None = None  # degrees east
    altitude: float | None = None  # metres


@dataclass(frozen=True)
class Frame:
    name: str  # as results call it
    image: ImageSource | bytes | UnreadableImage
    frame: int | None = None
    seconds: float | None = None  # into the video
    time: str | None = None  # of a camera's frame
    rate: float = 0.0  # of the video's frames, as they are taken from it

    @property
    def file_name(self) -> str:
        """What files about it are named after."""
        return self.name if self.frame is None else f"{self.name}/{self.frame:06}.jpg"

    def load(self, needed: Callable[[Size], Size] | None = None) -> tuple[Image.Image, Size]:
        if isinstance(self.image, UnreadableImage):
            raise self.image
        return load_image(self.image, needed)

    def capture(self) -> Capture:
        """Whatever of it the photo's EXIF tags tell."""
        found = Capture(self.time)
        if isinstance(self.image, Path):
            with contextlib.suppress(*_BAD_TAG), open_image(self.image) as image:
                exif = Image.Image.getexif(image)  # PNG's own would decode the file
                with contextlib.suppress(*_BAD_TAG):
                    found = Capture(_time(exif.get_ifd(ExifTags.IFD.Exif), exif))
                found = Capture(found.time, *_position(exif.get_ifd(ExifTags.IFD.GPSInfo)))
        return found


def _time(own: dict[int, Any], general: Any) -> str:
    tags = ExifTags.Base
    text = own.get(tags.DateTimeOriginal) or general.get(tags.DateTimeOriginal)
    text = text or own.get(tags.DateTimeDigitized) or general[tags.DateTime]
    numbers: Any = map(int, re.findall(r"\d+", text)[:6])
    zone = re.match(r"[+-]\d\d:\d\d", str(own.get(tags.OffsetTimeOriginal)))
    return datetime(*numbers).isoformat() + (zone[0] if zone else "")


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
