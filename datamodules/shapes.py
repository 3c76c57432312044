"""Outlines, run-length masks and mask files: turning them upright, and drawing them as pixels."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from lightning_plants.core.images import MAX_PIXELS, Header, Size, open_image, valid_pixels
from lightning_plants.core.samples import IGNORE, Sample, Shape
from lightning_plants.core.tiles import Window
from lightning_plants.datamodules.loading.tiling import tile_with_every_object

# What makes stored pixels upright, for the EXIF orientations that swap width and height.
_TURNS = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def turn_points(points: np.ndarray, header: Header) -> np.ndarray:
    """(P, 2) points on the stored, sideways pixels, as points on the upright image."""
    mirrored = [header.orientation in (6, 7), header.orientation in (7, 8)]
    return np.where(mirrored, header.size - points[:, ::-1], points[:, ::-1]).astype(np.float32)


def unturn_points(points: np.ndarray, header: Header) -> np.ndarray:
    """The inverse of `turn_points`."""
    mirrored = [header.orientation in (6, 7), header.orientation in (7, 8)]
    return np.where(mirrored, header.size - points, points)[:, ::-1]


def turn_shape(shape: Shape, header: Header) -> Shape:
    """Outlines or a run-length mask on the stored, sideways pixels, turned upright."""
    if isinstance(shape, dict):
        turned = Image.fromarray(decode_runs(shape)).transpose(_TURNS[header.orientation])
        return encode_runs(np.asarray(turned))
    return [turn_points(outline, header) for outline in shape]


def ellipse(centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """An outline that touches the ellipse's box on all four sides."""
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    return (centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])).astype(np.float32)


def box_outline(box: Any) -> np.ndarray:
    """(4, 2): the corners of an xyxy box."""
    x1, y1, x2, y2 = box
    return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)], np.float32)


def rotated(outline: np.ndarray, degrees: float, pivot: np.ndarray | None = None) -> np.ndarray:
    """An outline turned clockwise, by default about its centre."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    pivot = outline.mean(0) if pivot is None else pivot
    return ((outline - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot).astype(np.float32)


def encode_runs(mask: np.ndarray) -> dict[str, Any]:
    """An (H, W) mask as COCO's runs: down the columns, starting with background."""
    edges = np.flatnonzero(np.diff(mask.ravel("F") > 0, prepend=False))
    return {
        "size": list(mask.shape),
        "counts": np.diff(edges, prepend=0, append=mask.size).tolist(),
    }


def patch_runs(patch: np.ndarray, left: int, top: int, size: Size) -> dict[str, Any]:
    """COCO's runs of a patch that lies in an image of `size`, without drawing the whole image."""
    width, height = size
    columns, rows = np.nonzero(np.diff(patch.T, axis=1, prepend=False, append=False))
    edges, repeats = np.unique((left + columns) * height + top + rows, return_counts=True)
    edges = edges[(repeats == 1) & (edges < width * height)]  # a run may go on in the next column
    return {
        "size": [height, width],
        "counts": np.diff(edges, prepend=0, append=width * height).tolist(),
    }


def decode_runs(runs: dict[str, Any]) -> np.ndarray:
    """(H, W) uint8, from COCO's runs as a list or in their compressed text form."""
    if isinstance(runs["counts"], str):
        from hotcoco import mask

        return np.ascontiguousarray(mask.decode(runs))
    values = (np.arange(len(runs["counts"])) % 2).astype(np.uint8)
    return np.ascontiguousarray(np.repeat(values, runs["counts"]).reshape(runs["size"], order="F"))


def checked_runs(runs: dict[str, Any]) -> dict[str, Any]:
    """Validate runs from a file. Raises a ValueError if they cannot be a mask."""
    (height, width), counts = map(int, runs["size"]), runs["counts"]
    if not 0 < height * width <= MAX_PIXELS:
        raise ValueError(f"its mask is {width}x{height}")
    if not isinstance(counts, str) and (sum(counts) != height * width or min(counts) < 0):
        raise ValueError(f"its run lengths do not add up to {width}x{height} pixels")
    return {"size": [height, width], "counts": counts}


def placed_runs(
    patch: np.ndarray, left: int, top: int, size: Size | None
) -> tuple[list[float], dict[str, Any]]:
    """The box and the runs of a small mask that lies at `left`, `top` in an image of `size`."""
    if size is None or size[0] * size[1] > MAX_PIXELS:
        raise ValueError("it is a mask, and the file gives no usable image size")
    whole = Image.new("1", size)
    whole.paste(Image.fromarray(patch > 0), (left, top))
    return extent(np.asarray(whole)), encode_runs(np.asarray(whole))


def extent(mask: np.ndarray) -> list[float]:
    """The xyxy box around a mask's pixels; of no size if it has none."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    if not len(rows):
        return [0, 0, 0, 0]
    return [int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1]


def _list_of_runs(runs: dict[str, Any]) -> list[int]:
    is_text = isinstance(runs["counts"], str)
    return encode_runs(decode_runs(runs))["counts"] if is_text else runs["counts"]


def _nearest(window: Window, original: Size, stored: Size, size: Size) -> list[np.ndarray]:
    """The columns and rows of a `stored` mask that a window of its photo has at `size`."""
    return [
        ((low + (np.arange(count) + 0.5) * (high - low) / count) * in_mask / in_photo).astype(
            np.int64
        )
        for low, high, in_photo, in_mask, count in zip(
            window[:2], window[2:], original, stored, size, strict=True
        )
    ]


def draw_on(sample: Sample, shape: Shape, size: Size) -> np.ndarray:
    """(H, W) bool: a shape on a photo or on a tile, scaled to `size`."""
    if sample.photo is None or sample.tile is None:
        return draw_shape(shape, sample.size, size)
    window = sample.tile.window
    if isinstance(shape, dict):  # looked up, as drawing the whole photo would take far longer
        height, width = shape["size"]
        x, y = _nearest(window, sample.photo.size, (width, height), size)
        return (
            np.cumsum(_list_of_runs(shape)).searchsorted(x * height + y[:, None], "right") % 2 > 0
        )
    return draw_shape([outline - window[:2] for outline in shape], sample.size, size)


def draw_shape(shape: Shape, original: Size, size: Size) -> np.ndarray:
    """(H, W) bool: a shape on an image of size `original`, scaled to `size`."""
    if isinstance(shape, dict):
        return (
            np.asarray(Image.fromarray(decode_runs(shape)).resize(size, Image.Resampling.NEAREST))
            > 0
        )
    # Pillow paints every pixel that an outline touches, so this draws larger and then subsamples.
    fine = 4
    mask = np.zeros(size[::-1], bool)
    for outline in shape:
        points = outline * np.divide(size, original)
        x1, y1 = np.floor(points.min(0)).clip(0, size).astype(int)
        x2, y2 = np.ceil(points.max(0)).clip(0, size).astype(int)
        if x2 > x1 and y2 > y1:
            patch = Image.new("1", ((x2 - x1) * fine, (y2 - y1) * fine))
            ImageDraw.Draw(patch).polygon(((points - (x1, y1)) * fine).ravel().tolist(), 1)
            mask[y1:y2, x1:x2] |= np.asarray(patch)[fine // 2 :: fine, fine // 2 :: fine]
    return mask


def instance_map(sample: Sample, size: Size) -> np.ndarray:
    """(H, W) int32: 0, or an object's index + 1. Where objects overlap, the smaller shows."""
    owners = np.zeros(size[::-1], np.int32)
    areas = (sample.boxes[:, 2:] - sample.boxes[:, :2]).prod(1)
    for index in np.argsort(-areas, kind="stable") if sample.shapes else ():
        owners[draw_on(sample, sample.shapes[index], size)] = index + 1  # type: ignore[index]
    return owners


def _mask_picture(photo: Sample) -> Image.Image:
    assert photo.mask is not None
    with open_image(photo.root / photo.mask.name) as file:
        picture = ImageOps.exif_transpose(file)
    turn = _TURNS.get(photo.mask.orientation)
    return picture if turn is None else picture.transpose(turn)


_shared_mask_picture = lru_cache(2)(_mask_picture)  # decoded once for a photo's tiles


def _valid_picture(photo: Sample) -> Image.Image | None:
    return valid_pixels(photo.load())


_shared_valid_picture = lru_cache(2)(_valid_picture)


def semantic_map(sample: Sample, size: Size) -> np.ndarray:
    """(H, W) uint8 labels: 0 for the background, `IGNORE` where there is no label or no data."""
    labels = _drawn_labels(sample, size)
    if sample.may_have_gaps:
        valid = _shared_valid_picture(sample.photo) if sample.photo else _valid_picture(sample)
        if valid is not None:
            window = sample.tile and sample.tile.window
            labels[~np.asarray(valid.resize(size, Image.Resampling.NEAREST, window))] = IGNORE
    return labels


def _drawn_labels(sample: Sample, size: Size) -> np.ndarray:
    if sample.mask is None:
        if sample.photo and sample.tile:  # pixel labels include objects that are barely in the tile
            sample = tile_with_every_object(sample.photo, sample.tile)
        return np.append(0, sample.labels).astype(np.uint8)[instance_map(sample, size)]
    picture = _shared_mask_picture(sample.photo) if sample.photo else _mask_picture(sample)
    picture = picture.resize(size, Image.Resampling.NEAREST, sample.tile and sample.tile.window)
    values = mask_values(picture, sample.mask.by_colour)
    if sample.mask.is_blurred:
        values = nearest_colours(values, list(sample.mask.classes))
    labels = np.full(values.shape, IGNORE, np.uint8)
    for value, label in sample.mask.classes.items():
        labels[values == value] = label
    return labels


def channels(colours: np.ndarray) -> np.ndarray:
    """(..., 3): the red, green and blue of 0xRRGGBB colours."""
    return colours[..., None] >> (16, 8, 0) & 255


def nearest_colours(pixels: np.ndarray, colours: Sequence[int]) -> np.ndarray:
    """Give each 0xRRGGBB pixel the nearest of the colours."""
    present, places = np.unique(pixels, return_inverse=True)
    distances = (channels(present)[:, None] - channels(np.array(colours))) ** 2
    return np.array(colours)[distances.sum(2).argmin(1)][places]


def mask_values(picture: Image.Image, by_colour: bool) -> np.ndarray:
    """(H, W): each pixel's colour as 0xRRGGBB, with transparent as black; or its index or grey."""
    if by_colour:
        rgba = np.asarray(picture.convert("RGBA")).astype(np.int32)
        return (rgba[..., 0] << 16 | rgba[..., 1] << 8 | rgba[..., 2]) * (rgba[..., 3] > 0)
    if picture.mode == "P" or picture.mode.startswith(("I", "F")):
        return np.asarray(picture).astype(np.int32)
    return mask_values(picture, True) & 255
