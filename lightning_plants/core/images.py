"""The one image loader, for training and prediction. It needs no torch."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps
from pillow_heif import register_heif_opener

from lightning_plants.core.errors import UserError

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif"}
MAX_PIXELS = 500_000_000

register_heif_opener()
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "HEIF", "GIF")
# Pillow's own limit warns at a 108 MP phone photo and refuses one of 200 MP.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)

Size = tuple[int, int]  # width, height
ImageSource = Path | str | Image.Image | np.ndarray


class Header(NamedTuple):
    """What is known of an image without decoding it."""

    size: Size  # upright
    orientation: int  # EXIF; from 5 up, the stored pixels have width and height swapped


class UnreadableImage(UserError):
    """A file that is missing, damaged, too large or no image."""


@contextmanager
def open_image(source: Path | str | bytes) -> Iterator[ImageFile.ImageFile]:
    """Open a file lazily. Any failure to read it within the block names the file."""
    name = "The image" if isinstance(source, bytes) else source
    too_large = UnreadableImage(
        f"{name}: more than the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles."
    )
    try:
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise too_large from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        known = not isinstance(error, Image.UnidentifiedImageError)
        cause = str(error).strip() if known else "it is damaged, or not an image"
        raise UnreadableImage(
            f"{name}: cannot be read ({cause}). Copy it again, or remove it."
        ) from error


def _header(image: Image.Image) -> Header:
    # PNG's own getexif() decodes the whole file in search of a tag that is nearly never there.
    exif = Image.Image.getexif(image)
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    orientation = orientation if orientation in range(1, 9) else 1
    swapped = orientation > 4 and image.format != "TIFF"  # Pillow gives a TIFF's size upright
    return Header((image.height, image.width) if swapped else image.size, orientation)


def read_header(source: Path | bytes) -> Header:
    """The upright size and the orientation of an image file."""
    with open_image(source) as image:
        return _header(image)


def within(side: int) -> Callable[[Size], Size]:
    """The function that scales a size until its long side is `side`."""
    return lambda size: (max(1, side * size[0] // max(size)), max(1, side * size[1] // max(size)))


def load_image(
    source: ImageSource | bytes, needed: Callable[[Size], Size] | None = None
) -> tuple[Image.Image, Size]:
    """An upright 8-bit RGB image, and the upright size of the original.

    A JPEG is decoded at the smallest scale that covers the size `needed` of it.
    """
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    if isinstance(source, Image.Image):
        upright = _to_rgb(ImageOps.exif_transpose(source))
        return upright, upright.size
    with open_image(source) as image:
        header, is_deep = _header(image), _has_deep_colour(image)
        if needed is not None:
            image.draft("RGB", needed(image.size))
        picture = _upright(image, header)
    # Pillow keeps the high byte of 16-bit colour, which is nearly black for a 12-bit camera.
    if is_deep and np.asarray(picture).max() < 16:
        with open_image(source) as image:
            image.tile = [_other_byte(tile) for tile in image.tile]
            samples = np.asarray(picture, np.uint16) << 8 | np.asarray(_upright(image, header))
        picture = Image.fromarray(_to_8_bit(samples))
    return picture, header.size


def _upright(image: Image.Image, header: Header) -> Image.Image:
    image.load()
    if header.orientation != 1:
        ImageOps.exif_transpose(image, in_place=True)
    return _to_rgb(image)


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    return image.mode in ("RGB", "RGBA") and any(";16" in _raw_mode(t) for t in image.tile)


def _other_byte(tile: Any) -> Any:
    """A tile that Pillow reads in the opposite byte order, and so keeps the low bytes of."""
    mode = _raw_mode(tile)
    swapped = mode[:-1] + ("L" if mode.endswith("B") else "B")
    return tile._replace(
        args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
    )


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise UserError(
            f"An image array has the shape {array.shape}. Give (height, width, 3), in RGB order."
        )
    return Image.fromarray(array if array.dtype == np.uint8 else _to_8_bit(array))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_to_8_bit(np.asarray(image)))
    if image.mode == "P":
        image = image.convert("RGBA")  # the way that Pillow asks for with a transparent palette
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bit(samples: np.ndarray) -> np.ndarray:
    """Scale by the smallest usual range that holds the samples: 0 to 1, or 8, 12 or 16 bits."""
    values = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    peak = float(values.max())
    ranges = (1, 255, 4095, 65535) if samples.dtype.kind in "fb" else (255, 4095, 65535)
    white = next((top for top in ranges if peak <= top), peak)
    return (values * (255 / white)).round().clip(0, 255).astype(np.uint8)
