"""The one image loader, for training and prediction. It needs no torch."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps
from pillow_heif import register_heif_opener

from lightning_plants.core.errors import UserError
from lightning_plants.core.rasters import (
    TIFF_MAGIC,
    Header as Header,
    Raster,
    Stack,
    Tiff,
    deep_png,
    opacity,
)
from lightning_plants.core.value_range import Span, ValueRange, to_8_bit

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif"}
MAX_PIXELS = 500_000_000
PAD = 114  # the grey around a letterboxed photo, and of pixels that have no data

register_heif_opener()
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "HEIF", "GIF")
# Pillow's own limit warns at a 108 MP phone photo and refuses one of 200 MP.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it remarks on every vendor's tags

Size = tuple[int, int]  # width, height
ImageSource = Path | str | Image.Image | np.ndarray | Raster
Needed = Callable[[Size], Size]  # from an image's size, the least that it must be decoded at


class UnreadableImage(UserError):
    """A file that is missing, damaged, too large or no image."""


class _TooLarge(Exception):
    pass


@contextmanager
def _opened(source: Path | str | bytes) -> Iterator[IO[bytes]]:
    """Open a file. Any failure to read it within the block names the file."""
    name = "The image" if isinstance(source, bytes) else source
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            yield file
    except (_TooLarge, Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImage(
            f"{name}: more than the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles."
        ) from error
    except UserError, MemoryError:
        raise
    except Exception as error:  # each decoder has errors of its own
        known = not isinstance(error, Image.UnidentifiedImageError)
        cause = str(error).strip() if known else "it is damaged, or not an image"
        raise UnreadableImage(
            f"{name}: cannot be read ({cause}). Copy it again, or remove it."
        ) from error


def _check_size(size: Size) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _TooLarge


@contextmanager
def open_image(source: Path | str | bytes) -> Iterator[ImageFile.ImageFile]:
    """Open a file lazily with Pillow. Any failure to read it within the block names the file."""
    with _opened(source) as file, Image.open(file, formats=_FORMATS) as image:
        _check_size(image.size)
        yield image


def _decoder(file: IO[bytes]) -> tuple[Any, Header]:
    """A `Tiff` or a Pillow image, whichever reads the file rightly, and the file's header."""
    is_tiff = file.read(4) in TIFF_MAGIC
    file.seek(0)
    if is_tiff:
        if not (tiff := Tiff(file)).header.is_georeferenced:  # a mosaic is read by windows
            _check_size(tiff.header.size)
        return tiff if tiff.has_plain_bands else Image.open(file, formats=_FORMATS), tiff.header
    _check_size((image := Image.open(file, formats=_FORMATS)).size)
    # PNG's own getexif() decodes the whole file in search of a tag that is nearly never there.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    orientation = orientation if orientation in range(1, 9) else 1
    size = (image.height, image.width) if orientation > 4 else image.size
    is_deep = image.format == "PNG" and any(";16" in str(tile.args) for tile in image.tile)
    return image, Header(size, orientation, is_deep, image.has_transparency_data)


def read_header(source: Path | bytes) -> Header:
    """The upright size, the orientation and the depth of an image file."""
    with _opened(source) as file:
        return _decoder(file)[1]


def exif_time(exif: Image.Exif) -> str:
    """When a photo was taken, in ISO 8601 by the camera's clock. Raises if no tag tells."""
    tags, specific = ExifTags.Base, exif.get_ifd(ExifTags.IFD.Exif)
    text = specific.get(tags.DateTimeOriginal) or exif.get(tags.DateTimeOriginal)
    text = text or specific.get(tags.DateTimeDigitized) or exif[tags.DateTime]
    numbers: Any = map(int, re.findall(r"\d+", text)[:6])
    zone = re.match(r"[+-]\d\d:\d\d", str(specific.get(tags.OffsetTimeOriginal)))
    return datetime(*numbers).isoformat() + (zone[0] if zone else "")


def capture_time(source: Path | bytes) -> str | None:
    """A file's `exif_time`, if it has one."""
    with suppress(UnreadableImage), open_image(source) as image:
        return exif_time(Image.Image.getexif(image))
    return None


def within(side: int) -> Needed:
    """The function that scales a size until its long side is `side`."""
    return lambda size: (max(1, side * size[0] // max(size)), max(1, side * size[1] // max(size)))


def _decoded(source: ImageSource | bytes, needed: Needed | None) -> tuple[Any, Size]:
    """An upright Pillow image of 8 bits or a `Raster`, and the upright size of the original."""
    if isinstance(source, Image.Image):
        source = ImageOps.exif_transpose(source)
        if source.mode[0] not in "IF":
            return source, source.size
        source = np.asarray(source)
    if isinstance(source, Raster):
        return source, (source.samples.shape[1], source.samples.shape[0])
    if isinstance(source, np.ndarray):
        return _from_array(source), (source.shape[1], source.shape[0])
    with _opened(source) as file:
        image, header = _decoder(file)
        _check_size(header.size)
        if isinstance(image, Tiff):
            return image.raster(), header.size
        if header.is_deep:
            file.seek(0)
            return deep_png(file.read(), header.orientation), header.size
        if needed is not None:
            image.draft("RGB", needed(image.size))
        image.load()
        if header.orientation != 1:
            ImageOps.exif_transpose(image, in_place=True)
        return image, header.size


def _from_array(array: np.ndarray) -> Raster:
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and _is_bands_last(array))):
        raise UserError(
            f"An image array has the shape {array.shape}. Give (height, width, 3), in RGB order."
        )
    samples = np.atleast_3d(array)
    has_four = samples.shape[2] == 4
    raster = Raster.of(samples, samples[..., 3] if has_four else None)
    return raster._replace(stack=Stack(samples, has_four))


def _is_bands_last(array: np.ndarray) -> bool:
    return array.shape[2] <= 4 or array.shape[2] < min(array.shape[:2])


def _span(raster: Any) -> Span | None:
    if not isinstance(raster, Raster) or raster.samples.dtype == np.uint8:
        return None
    stack = raster.stack
    samples = stack.samples[..., : stack.data_bands] if stack else raster.samples
    return Span.of(samples, None if raster.alpha is None else raster.alpha > 0)


def value_span(source: ImageSource | bytes) -> Span | None:
    """The values that a deep image holds; None for one of 8 bits, or one that cannot be read."""
    try:
        return _span(_decoded(source, within(1))[0])
    except UnreadableImage:
        return None


def load_image(
    source: ImageSource | bytes, needed: Needed | None = None, value_range: ValueRange | None = None
) -> tuple[Image.Image, Size]:
    """An upright 8-bit RGB image, and the upright size of the original.

    Pixels that are transparent or have no data are `PAD` grey, and `valid_pixels` tells which.
    Further bands, and the full depth, go along in its `info`, from which `bands.planes` reads.

    Args:
        source: A file, its content, or a picture in memory.
        needed: A JPEG is decoded at the smallest scale that covers this size.
        value_range: That of a deep image. Without one it is taken for a set of its own.
    """
    (image, size), more = _decoded(source, needed), dict[str, Any]()
    if isinstance(image, Raster):
        samples, alpha, stack = image
        if samples.dtype != np.uint8:
            more["value_range"] = value_range or _span(image).value_range  # type: ignore[union-attr]
            samples = to_8_bit(samples, more["value_range"])
        if stack and (more or stack.samples.shape[2] > 3 or stack.samples.shape[2] == 2):
            more["stack"] = stack
        image = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    elif image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = opacity(np.asarray(image.getchannel("A")))
    else:
        alpha = None
    image = image if image.mode == "RGB" else image.convert("RGB")
    if alpha is not None:
        image = Image.composite(
            image, Image.new("RGB", image.size, (PAD,) * 3), Image.fromarray(alpha)
        )
        image.info["valid"] = Image.fromarray(alpha > 0)
    image.info = image.info | more
    return image, size


def valid_pixels(image: Image.Image) -> Image.Image | None:
    """Where an image from `load_image` has data, as a 1-bit image; None if it has everywhere."""
    return image.info.get("valid")
