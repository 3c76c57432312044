"""Images as arrays of their own depth: TIFFs, 16-bit PNGs and users' arrays. It needs no torch."""

from functools import reduce
from typing import IO, Any, NamedTuple

import numpy as np

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
LARGEST_TILE = 2048  # px; a larger georeferenced raster is a mosaic
FURTHER_BANDS = "Bands after the third, or the second of two, are not shown to the model"
_GEO_TAGS = 33922, 34264  # a tie point, or a whole transform
_GDAL_NODATA, _ORIENTATION = 42113, 274
_MINISWHITE, _MINISBLACK, _RGB = 0, 1, 2
_ALPHAS = (1, 2)  # among the kinds of extra sample: premultiplied, and not
_FILL_VALUES = (-9999, -32768)  # that GIS tools write for no data, also without declaring it


class Header(NamedTuple):
    """What is known of an image without decoding it."""

    size: tuple[int, int]  # upright
    orientation: int  # EXIF; from 5 up, the stored pixels have width and height swapped
    is_deep: bool = False  # its samples are not bytes
    may_have_gaps: bool = False  # it can mark pixels as transparent, or as having no data
    bands: int = 3  # with a band that is tagged as alpha, as infrared often is
    pages: int = 1
    is_georeferenced: bool = False


def unread_parts(header: Header, reads_bands: bool = True) -> list[str]:
    """Notes on what an image holds that no model is shown."""
    notes = []
    if not reads_bands and header.bands not in (1, 3):
        notes.append(FURTHER_BANDS)
    if header.pages > 1:
        notes.append("Only the first page of a TIFF is read")
    return notes


class Stack(NamedTuple):
    """All of an image's bands, at their own depth."""

    samples: np.ndarray  # (H, W, bands)
    may_end_in_alpha: bool = False  # as it is tagged, which infrared often is too

    @property
    def data_bands(self) -> int:
        """How many bands hold data. Alpha is mostly black or white, and is not all black."""
        count, last = self.samples.shape[2], self.samples[::4, ::4, -1]
        if not self.may_end_in_alpha or not (lit := last[last > 0]).size:
            return count
        return count - (2 * np.count_nonzero(lit < lit.max()) <= lit.size)


def _in_all_bands(holds: np.ndarray) -> np.ndarray:
    """`holds.all(2)`, which is many times slower on so short an axis."""
    return reduce(np.logical_and, np.moveaxis(holds, 2, 0))


class Raster(NamedTuple):
    """An image's first three bands or its grey, and where it has data."""

    samples: np.ndarray  # (H, W, 1 or 3)
    alpha: np.ndarray | None  # (H, W) uint8; None if it is all opaque
    stack: Stack | None = None

    @classmethod
    def of(cls, samples: np.ndarray, alpha: np.ndarray | None, nodata: Any = None) -> Raster:
        """From (H, W, C) samples, an alpha band of any depth, and the value that means no data."""
        samples = samples[..., : 3 if samples.shape[2] > 2 else 1]
        gaps = np.zeros(samples.shape[:2], bool)
        if nodata is not None:
            with np.errstate(over="ignore"):
                gaps |= _in_all_bands(samples == nodata)
        if samples.dtype.kind == "f":
            gaps |= ~_in_all_bands(abs(samples.astype(np.float64)) < 1e30)
        if samples.dtype.kind in "fi":
            gaps |= _in_all_bands(np.isin(samples, _FILL_VALUES))
        alpha = None if alpha is None else opacity(alpha)
        if gaps.any():
            alpha = np.where(gaps, 0, 255 if alpha is None else alpha).astype(np.uint8)
        return cls(samples, alpha)


def opacity(band: np.ndarray) -> np.ndarray | None:
    """An alpha band from 0 to 255; None if it hides nothing, or holds data such as infrared."""
    top = band.max()
    if band.min() > 0 or 2 * np.count_nonzero((band > 0) & (band < top)) > band.size:
        return None
    return band if band.dtype == np.uint8 else (band * (255 / (top or 1))).astype(np.uint8)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn (H, W, ...) stored pixels as their EXIF orientation says."""
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    pixels = pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


class Tiff:
    """The first image of a TIFF file."""

    def __init__(self, file: IO[bytes]) -> None:
        import tifffile

        self._file = tifffile.TiffFile(file)
        self._page: Any = self._file.pages.first
        page, others = self._page, self._file.pages[1:64]
        self._mask: Any = next((p for p in others if p.is_mask and not p.is_reduced), None)  # type: ignore[union-attr]
        text = page.tags.valueof(_GDAL_NODATA)
        self._nodata = float(str(text).replace(",", ".")) if text else None
        orientation = page.tags.valueof(_ORIENTATION, 1)
        orientation = int(orientation) if orientation in range(1, 9) else 1
        size = page.imagewidth, page.imagelength
        has_alpha = any(kind in _ALPHAS for kind in page.extrasamples)
        self.header = Header(
            size[::-1] if orientation > 4 else size,
            orientation,
            page.dtype != np.uint8 and page.bitspersample >= 8 and self.has_plain_bands,
            has_alpha or bool(text or self._mask) or np.dtype(page.dtype).kind in "fi",
            page.samplesperpixel if self.has_plain_bands else 3,
            1 + sum(not (p.is_reduced or p.is_mask) for p in others),  # type: ignore[union-attr]
            any(tag in page.tags for tag in _GEO_TAGS),
        )

    @property
    def has_plain_bands(self) -> bool:
        """Whether its samples are intensities, and need no palette or change of colour space."""
        page = self._page
        plain = (_MINISBLACK, _RGB, _MINISWHITE) if page.bitspersample > 8 else (_MINISBLACK, _RGB)
        return page.photometric in plain and page.bitspersample >= 8

    def raster(self) -> Raster:
        page = self._page
        # Its axes are separate planes, depth, rows, columns and interleaved samples.
        stack = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = stack[0] if len(stack) == 1 else np.moveaxis(stack[..., 0], 0, 2)
        if page.photometric == _MINISWHITE and samples.dtype.kind == "u":
            samples = 2**page.bitspersample - 1 - samples
        first_extra = samples.shape[2] - len(page.extrasamples)
        alphas = [first_extra + i for i, kind in enumerate(page.extrasamples) if kind in _ALPHAS]
        alpha = samples[..., alphas[0]] if alphas else self._mask and self._mask.asarray()
        colours = np.delete(samples, alphas, 2) if alphas else samples
        raster, turn = Raster.of(colours, alpha, self._nodata), self.header.orientation
        alpha = None if raster.alpha is None else upright(raster.alpha, turn)
        stack = Stack(upright(samples, turn), samples.shape[2] - 1 in alphas)
        return Raster(upright(raster.samples, turn), alpha, stack)


def deep_png(content: bytes, orientation: int) -> Raster:
    """Decode a 16-bit PNG, of whose colours Pillow would keep only the high bytes."""
    import imagecodecs

    samples = upright(np.atleast_3d(imagecodecs.png_decode(content)), orientation)
    return Raster.of(samples, samples[..., -1] if samples.shape[2] in (2, 4) else None)
