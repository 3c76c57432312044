"""Batches on the training device, with no worker processes."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.images import Size
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import IGNORE, Sample
from lightning_plants.core.structures import Batch, Targets
from lightning_plants.core.threads import map_ahead
from lightning_plants.datamodules.pixels import Pixels
from lightning_plants.datamodules.shapes import instance_map, semantic_map

MIN_SLOTS = 8


def pad_targets(samples: Sequence[Sample], preprocessing: Preprocessing) -> list[np.ndarray]:
    """Boxes, labels and validity on the canvas.

    The slots are the next power of two that holds this batch's fullest image: few shapes occur,
    so each can be captured, and a crowded image costs only the batches that it is in.
    """
    most = max(MIN_SLOTS, *(len(sample.boxes) for sample in samples))
    shape = len(samples), 1 << (most - 1).bit_length()
    boxes = np.zeros((*shape, 4), np.float32)
    labels, valid = np.zeros(shape, np.int64), np.zeros(shape, bool)
    for row, sample in enumerate(samples):
        count = len(sample.boxes)
        boxes[row, :count] = sample.boxes * preprocessing.scale(sample.size)
        labels[row, :count] = sample.labels
        valid[row, :count] = True
    return [boxes, labels, valid]


def pad_masks(
    samples: Sequence[Sample],
    preprocessing: Preprocessing,
    draw: Callable[[Sample, Size], np.ndarray],
    fill: int,
) -> np.ndarray:
    """(B, S, S): each sample's mask, where its photo lies on the canvas."""
    masks = (draw(sample, preprocessing.fitted(sample.size)) for sample in samples)
    side = preprocessing.image_size
    return np.stack(
        [np.pad(m, [(0, side - n) for n in m.shape], constant_values=fill) for m in masks]
    )


class BatchLoader:
    """Yields normalised batches of `samples`.

    Args:
        samples: One split.
        pixels: Their images, and the device that batches are made on.
        batch_size: Images in a batch.
        task: `segment` and `semantic` add their masks to the targets.
        seed: Gives the seed of the epoch at hand, on which alone order and augmentation depend.
            The last batch is then filled from the first, so that every step has the same shape.
            Without it, each image comes once, in order.
        augment: Changes a batch before it is normalised.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        pixels: Pixels,
        batch_size: int,
        task: str | None = None,
        seed: Callable[[], Sequence[int]] | None = None,
        augment: Callable[[Batch, torch.Generator], Batch] | None = None,
    ) -> None:
        self.samples, self.pixels, self.seed, self.augment = samples, pixels, seed, augment
        self.batch_size, self.task = min(batch_size, len(samples)), task

    def __len__(self) -> int:
        return math.ceil(len(self.samples) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        rng = np.random.default_rng(self.seed() if self.seed else 0)
        order = np.arange(len(self.samples))
        if self.seed:
            order = np.resize(rng.permutation(order), len(self) * self.batch_size)
        batches = np.split(order, range(self.batch_size, len(order), self.batch_size))
        generator = torch.Generator(self.pixels.device)
        # The thread never touches CUDA: a call from it would break a graph's capture.
        for arrays in map_ahead(self._gather, batches, threads=1):
            fields = {name: self._to_device(array) for name, array in arrays.items()}
            images, sizes = self.pixels.images(fields.pop("images")), fields.pop("sizes")
            batch = Batch(images, Targets(**fields), sizes)
            if self.augment is not None:
                batch = self.augment(batch, generator.manual_seed(int(rng.integers(2**63))))
            yield batch._replace(images=self.pixels.preprocessing.normalise(batch.images))

    def _gather(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        samples = [self.samples[index] for index in indices]
        preprocessing = self.pixels.preprocessing
        sizes = np.array([preprocessing.fitted(sample.size) for sample in samples], np.float32)
        arrays = dict(zip(Targets._fields, pad_targets(samples, preprocessing), strict=False))
        if self.task == "segment":
            instances = pad_masks(samples, preprocessing, instance_map, 0)
            arrays["instances"] = instances.astype(np.int64)
        elif self.task == "semantic":
            arrays["semantic"] = pad_masks(samples, preprocessing, semantic_map, IGNORE)
        return {"images": self.pixels.fetch(samples), "sizes": sizes, **arrays}

    def _to_device(self, array: np.ndarray) -> Tensor:
        tensor, device = torch.from_numpy(array), self.pixels.device
        if device.type == "cuda":
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)
