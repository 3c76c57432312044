"""From pixels to millimetres: reading `--scale`, and finding each photo's own."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import UnreadableImage, open_image
from lightning_plants.inference.frames import Frame
from lightning_plants.measuring import marker
from lightning_plants.measuring.regions import Region
from lightning_plants.measuring.traits import TRAITS, figure_of

_MM = {"μm": 0.001, "um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
_NUMBER, _UNIT = r"(\d*[.,]?\d+(?:e-?\d)?) *", f"({'|'.join(_MM)})"
_PIXEL, _PER = r"(?:px|pixels?)", r" *(?:/|per) *"
_FORMS = "0.05mm/px, 20px/mm, 300dpi, dpi, marker:50mm, or a class and its length, as coin:24mm"
_NOMINAL_DPI = (72, 96)
_OF_A_CAMERA = ExifTags.Base.ExposureTime, ExifTags.Base.FNumber, ExifTags.Base.FocalLength
_SAME_LENGTH = 1.1  # the most that the references in one photo may differ by


class Unmeasurable(Exception):
    """Why one photo gets no measurements. The others go on."""


class Plane(NamedTuple):
    """Where a photo's objects lie."""

    to_units: np.ndarray | None = (
        None  # the 3x3 homography from pixels to the unit; none to stay in them
    )
    card: np.ndarray | None = None  # (4, 2) corners of the marker's card, which is no object


def _uniform(x: float, y: float | None = None) -> Plane:
    return Plane(np.diag([x, y or x, 1.0]))


class Scale:
    """No scale: measurements stay in pixels."""

    unit = "px"
    reference: str | None = None  # the class of the object of known length

    def plane(self, frame: Frame, photo: Image.Image, regions: Sequence[Region]) -> Plane:
        """Find one photo's scale, or raise `Unmeasurable`."""
        return Plane()


@dataclass
class _Given(Scale):
    mm_a_pixel: float
    unit = "mm"

    def plane(self, frame: Frame, photo: Image.Image, regions: Sequence[Region]) -> Plane:
        return _uniform(self.mm_a_pixel)


class _Stated(Scale):
    unit = "mm"

    def plane(self, frame: Frame, photo: Image.Image, regions: Sequence[Region]) -> Plane:
        dpi, exif = (0.0, 0.0), Image.Exif()
        if isinstance(frame.image, Path | bytes):
            with suppress(UnreadableImage), open_image(frame.image) as file:
                dpi, exif = file.info.get("dpi", dpi), Image.Image.getexif(file)
                if exif.get_ifd(ExifTags.IFD.Exif).keys() & _OF_A_CAMERA:
                    dpi = math.inf, math.inf
        x, y = map(float, dpi[::-1] if exif.get(ExifTags.Base.Orientation) in range(5, 9) else dpi)
        if x == math.inf:
            raise Unmeasurable("it is from a camera, whose dpi is no scale")
        if not (x > 1 and y > 1):
            raise Unmeasurable("its file states no dpi")
        if round(x) in _NOMINAL_DPI:
            raise Unmeasurable(f"its {x:.0f} dpi is the nominal value of cameras and screens")
        return _uniform(25.4 / x, 25.4 / y)


class Ground(Scale):
    """That of each raster's own georeference."""

    unit = "m"

    def plane(self, frame: Frame, photo: Image.Image, regions: Sequence[Region]) -> Plane:
        if not (place := frame.georeference()):
            raise Unmeasurable("it has no CRS")
        return Plane(place.to_metres)


@dataclass
class _Marker(Scale):
    side: float
    unit = "mm"

    def plane(self, frame: Frame, photo: Image.Image, regions: Sequence[Region]) -> Plane:
        if (found := marker.find(photo, self.side)) is None:
            raise Unmeasurable("the marker was not found")
        return Plane(*found)


@dataclass
class _Reference(Scale):
    length: float
    reference: str | None
    unit = "mm"

    def plane(self, frame: Frame, photo: Image.Image, regions: Sequence[Region]) -> Plane:
        own = [region for region in regions if region.name == self.reference]
        whole = [r for r in own if 0 not in np.subtract(r.box, (0, 0, *photo.size))]
        lengths = [figure_of(region).traits[list(TRAITS).index("length")] for region in whole]
        if not lengths:
            cause = "is cut by the photo's edge" if own else "was not found"
            raise Unmeasurable(f"the reference, {self.reference}, {cause}")
        if max(lengths) > _SAME_LENGTH * min(lengths):
            raise Unmeasurable(f"it has {len(lengths)} of {self.reference}, of unlike lengths")
        return _uniform(self.length / float(np.mean(lengths)))


def _number(text: str) -> float:
    require(
        not re.fullmatch(r"[1-9]\d{0,2},\d{3}", text),
        f"{text} can be read in two ways. Write {text.replace(',', '')} or "
        f"{text.replace(',', '.')}.",
    )
    value = float(text.replace(",", "."))
    require(0 < value < 1e9, f"A scale cannot be {text}. Give a number over 0.")
    return value


def length_in_mm(text: str) -> float | None:
    """A length such as 2,5 cm; None if the text is no length."""
    match = re.fullmatch(_NUMBER + _UNIT, unicodedata.normalize("NFKC", text).strip().lower())
    return _number(match[1]) * _MM[match[2]] if match else None


def read_scale(given: str | None) -> Scale:
    """The scale that a user's text names."""
    if given is None:
        return Scale()
    text = unicodedata.normalize("NFKC", str(given)).strip().lower()
    if text == "dpi":
        return _Stated()
    if match := re.fullmatch(_NUMBER + "[dp]pi", text):
        require(
            not re.fullmatch(r"[1-9]\.\d00", match[1]),
            f"{match[1]} can be read in two ways. Write {match[1].replace('.', '')}dpi.",
        )
        return _Given(25.4 / _number(match[1]))
    if match := re.fullmatch(_NUMBER + _UNIT + _PER + _PIXEL, text):
        return _Given(_number(match[1]) * _MM[match[2]])
    if match := re.fullmatch(_NUMBER + _PIXEL + _PER + _UNIT, text):
        return _Given(_MM[match[2]] / _number(match[1]))
    name, _, rest = (part.strip() for part in str(given).rpartition(":"))
    if name and (length := length_in_mm(rest)):
        if name.lower() != "marker":
            return _Reference(length, name)
        marker.opencv()
        return _Marker(length)
    raise UserError(f"--scale '{given}' is no scale. Give one like {_FORMS}.")
