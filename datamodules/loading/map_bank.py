"""A frozen encoder's maps of a split's images, computed once for a few augmented views of each."""

import copy
import math
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.structures import FeatureSpec
from lightning_plants.datamodules.checksums import with_labels
from lightning_plants.datamodules.loading.cache import cached_rows
from lightning_plants.datamodules.loading.loader import BatchLoader, pad_targets

_CELLS = 300_000  # in all views of a small set: two minutes of DINOv2-S on two cores
_MOST_VIEWS = 12
_MIXED = 16  # images, whose objects one augmented view can hold
_MOST_IN_MEMORY = 2e9  # bytes, where the disk cache cannot be used


class MapBank:
    """The first view of an image is plain. A training step draws any view, and may mirror it.

    Args:
        loader: Gives the images. Its augmentation, if it has one, makes the further views.
        encode: Turns normalised images into their one map.
        spec: Of that map.
        limit: Bytes that the disk caches may take together.
        flips: The share of the maps that are mirrored.
    """

    def __init__(
        self,
        loader: BatchLoader,
        encode: Callable[[Tensor], Tensor],
        spec: FeatureSpec,
        limit: int,
        flips: float = 0.0,
    ) -> None:
        self._loader, self._encode, self._limit, self._flips = loader, encode, limit, flips
        self._size, images = loader.pixels.preprocessing.image_size, len(loader.samples)
        side = self._size // spec.stride
        self.count = (
            min(max(round(_CELLS / side**2 / images), 1), _MOST_VIEWS) if loader.augment else 1
        )
        # Each view has an order of its own, and so other partners in its mosaics.
        self._orders = [np.random.default_rng(v).permutation(images) for v in range(self.count)]
        self._row_of = np.argsort(self._orders) + images * np.arange(self.count)[:, None]
        most = max(len(sample.labels) for sample in loader.samples)
        slots = max(1, most * (_MIXED if self.count > 1 else 1))
        fields: list[Any] = [
            ("map", np.float16, (side, side, spec.channels)),
            ("boxes", np.float32, (slots, 4)),
            ("labels", np.int32, (slots,)),
            ("count", np.int32),
        ]
        self._has_masks = bool(loader.task and loader.task.labels.needs_outlines)
        if self._has_masks:
            fields.append(("instances", np.min_scalar_type(slots), (self._size, self._size)))
        self._row = np.dtype(fields)

    @cached_property
    def rows(self) -> np.ndarray | None:
        """Every view, computed when first asked for; None where there is no room for them."""
        loader = self._loader
        pattern = loader.pixels.preprocessing.test_pattern(loader.pixels.device)
        # What it makes of one picture tells apart its weights, its code and the precision.
        encoder = zlib.crc32(self._maps(pattern).tobytes())
        examples: list[Any] = [
            (s.name, s.stamp, s.tile, s.value_range, s.boxes.tobytes(), s.labels.tobytes())
            for s in loader.samples
        ]
        if self._has_masks:
            examples.append([with_labels(sample, None) for sample in loader.samples])
        probs = getattr(loader.augment, "probs", None)
        identity = loader.pixels.preprocessing, encoder, examples, probs, loader.batch_size
        shape = self._row_of.size, self._row.itemsize
        rows = cached_rows(identity, shape, self._computed, self._limit, "Computing features")
        if rows is None and math.prod(shape) < _MOST_IN_MEMORY:
            rows = np.stack(list(self._computed()))
        return None if rows is None else rows.view(self._row)[:, 0]

    def _maps(self, images: Tensor) -> np.ndarray:
        with torch.no_grad():
            return self._encode(images).permute(0, 2, 3, 1).half().cpu().numpy()

    def _computed(self) -> Iterator[np.ndarray]:
        for view, order in enumerate(self._orders):
            loader = copy.copy(self._loader)
            loader.augment = loader.augment if view else None
            steps = np.array_split(order, math.ceil(len(order) / loader.batch_size))
            seeds = [view * len(steps) + step for step in range(len(steps))]
            for batch in loader.batches(steps, seeds):
                boxes, labels, valid = (field.cpu().numpy() for field in batch.targets[:3])
                for image, maps in enumerate(self._maps(batch.images)):
                    row, kept = np.zeros(1, self._row), valid[image]
                    row["map"], row["count"] = maps, kept.sum()
                    row["boxes"][0, : kept.sum()] = boxes[image, kept]
                    row["labels"][0, : kept.sum()] = labels[image, kept]
                    if (instances := batch.targets.instances) is not None:
                        new_slots = np.r_[0, kept.cumsum() * kept]
                        row["instances"] = new_slots[instances[image].cpu().numpy()]
                    yield row.view(np.uint8)

    def draw(self, indices: np.ndarray, seed: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """(B, H, W, C) maps of these examples, and the first fields of their `Targets`."""
        assert self.rows is not None
        rng, count = np.random.default_rng(seed), self._row_of.shape[1]
        rows = self.rows[self._row_of[rng.integers(self.count, size=len(indices)), indices % count]]
        maps, boxes, mirrored = rows["map"], rows["boxes"], rng.random(len(rows)) < self._flips
        maps[mirrored] = maps[mirrored, :, ::-1]
        boxes[mirrored, :, 0::2] = self._size - boxes[mirrored, :, 2::-2]
        objects = [
            (b[:n], k[:n]) for b, k, n in zip(boxes, rows["labels"], rows["count"], strict=True)
        ]
        targets = pad_targets(objects)
        if self._has_masks:
            targets.append(instances := rows["instances"].astype(np.int64))
            instances[mirrored] = instances[mirrored, :, ::-1]
        return np.ascontiguousarray(maps), targets
