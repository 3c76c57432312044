import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from helpers import noise, write
from lightning_plants.core.images import UnreadableImage, load_image, read_header, within

STORED = {
    1: None,
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def error(picture, expected):
    return np.abs(np.asarray(picture, float) - np.asarray(expected, float)).mean()


def png(width, height, depth, rows=b""):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR" + header)
        + chunk(b"IDAT" + zlib.compress(rows))
        + chunk(b"IEND")
    )


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
@pytest.mark.parametrize("orientation", STORED)
def test_photos_load_upright(tmp_path, suffix, orientation):
    upright, exif, path = noise(0, (240, 160)), Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    stored = upright if orientation == 1 else upright.transpose(STORED[orientation])
    stored.save(path, exif=exif.tobytes(), **({} if suffix == "tif" else {"quality": 95}))
    picture, size = load_image(path)
    assert size == picture.size == read_header(path).size == (240, 160)
    assert error(picture, upright) < 8


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("CMYK", "jpg"),
        ("CMYK", "tif"),
        ("P", "png"),
        ("RGBA", "png"),
        ("LA", "png"),
        ("RGB", "bmp"),
    ],
)
def test_colour_modes(tmp_path, mode, suffix):
    photo = noise(0, (240, 160))
    stored = photo.quantize() if mode == "P" else photo.convert(mode)
    expected = stored.convert("RGB") if mode in ("LA", "P") else photo
    assert error(load_image(write(tmp_path / f"a.{suffix}", stored))[0], expected) < 8


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_grey_and_colour_keep_their_brightness(tmp_path, white):
    photo = noise(0)
    deep = (np.asarray(photo) / 255 * white).round().astype(np.uint16)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep)
    assert error(load_image(png(80, 60, 16, rows))[0], photo) < 1
    for name in ("a.png", "a.tif"):
        grey = load_image(write(tmp_path / name, Image.fromarray(deep[..., 0])))[0]
        assert error(grey.getchannel(1), photo.getchannel(0)) < 1
    assert error(load_image(deep)[0], photo) < 1


def test_float_images(tmp_path):
    grey = noise(0).convert("L")
    path = write(tmp_path / "a.tif", Image.fromarray(np.asarray(grey, np.float32) / 255))
    assert error(load_image(path)[0].getchannel(0), grey) < 1


def test_a_jpeg_is_decoded_no_larger_than_needed_and_a_cut_one_is_refused(tmp_path):
    path = write(tmp_path / "a.jpg", noise(0, (2000, 1500)))
    picture, size = load_image(path, within(320))
    assert (picture.size, size) == ((500, 375), (2000, 1500))
    with pytest.raises(UnreadableImage, match="a.jpg.*truncated"):
        load_image(write(path, path.read_bytes()[:20000]), within(320))


@pytest.mark.filterwarnings("error")
def test_200_megapixels_are_ordinary_and_the_limit_refuses_from_the_header():
    jpeg = io.BytesIO()
    Image.new("L", (16384, 12288), 90).save(jpeg, "JPEG")
    assert load_image(jpeg.getvalue(), within(640))[1] == (16384, 12288)
    for side in (23000, 100000):
        with pytest.raises(UnreadableImage, match="limit of 500 megapixels"):
            read_header(png(side, side, 8))
