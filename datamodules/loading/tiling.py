"""A data set's photos as tiles, and the advice to use them. It needs no torch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lightning_plants.core.points import extents
from lightning_plants.core.samples import MIN_VISIBLE, Dataset, Sample
from lightning_plants.core.task import labels_of
from lightning_plants.core.tiles import MIN_SIDE, Tile, tiles_of

_FILLING = 0.1  # of the tile, which serves as well: some objects are larger than any tile
_TOO_SMALL, _ADVISED = 8, 20  # an object's side in the model's pixels; its finest cells span 4 to 8


def tiled(photos: Sequence[Sample], side: int | None) -> Sequence[Sample]:
    """A sample for each tile of each photo, with the objects that it shows."""
    if not side:
        return photos
    return [_cut(photo, tile) for photo in photos for tile in tiles_of(photo.size, side)]


def _sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] - boxes[:, :2]


def _within(photo: Sample, tile: Tile) -> np.ndarray:
    return (photo.boxes - tile.window[:2] * 2).clip(0, tile.size * 2).astype(np.float32)


def _cut(photo: Sample, tile: Tile) -> Sample:
    sides = _sides(_within(photo, tile))
    least = np.minimum(MIN_VISIBLE * _sides(photo.boxes).prod(1), _FILLING * np.prod(tile.size))
    return _showing(photo, tile, (sides.prod(1) >= least) & (sides.min(1) > 0.99))


def tile_with_every_object(photo: Sample, tile: Tile) -> Sample:
    """A tile with each object that touches it. Boxes stay whole, so overlaps keep their order."""
    shown = _sides(_within(photo, tile)).min(1) > 0
    return replace(_showing(photo, tile, shown), boxes=photo.boxes[shown])


def _showing(photo: Sample, tile: Tile, shown: np.ndarray) -> Sample:
    kept = np.flatnonzero(shown)
    return replace(
        photo,
        size=tile.size,
        boxes=_within(photo, tile)[kept],
        labels=photo.labels[kept],
        shapes=photo.shapes and [photo.shapes[index] for index in kept],
        crowds=None,
        tile=tile,
        photo=photo,
    )


def note_small_objects(dataset: Dataset, image_size: int, side: int | None) -> None:
    """Say so if most objects would be a few pixels wide, with the setting that mends it."""
    samples = [sample for sample in dataset.samples if len(sample.boxes) and sample.mask is None]
    if labels_of(dataset).is_whole_image or not samples:
        return
    widths = np.sqrt(extents(samples).prod(1))
    spans = np.repeat([max(s.size) for s in samples], [len(s.boxes) for s in samples])
    spans = spans.clip(max=side) if side else spans
    if (seen := np.median(widths * image_size / spans)) >= _TOO_SMALL:
        return
    advised = max(1, round(np.median(widths) * image_size / _ADVISED / MIN_SIDE)) * MIN_SIDE
    dataset.notes[f"Most objects are under {_TOO_SMALL} px wide at {image_size} px"] = [
        f"their median is {seen:.1f} px, so many will be missed. Train with --data.tile {advised}"
    ]
