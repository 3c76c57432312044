"""Batches on the training device, with no worker processes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.distributed import ALONE, Rank
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch, Targets
from lightning_plants.core.threads import map_ahead
from lightning_plants.datamodules.order import in_order, shuffled
from lightning_plants.datamodules.pixels import Pixels
from lightning_plants.datamodules.truth_maps import TruthMaps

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


class BatchLoader:
    """Yields normalised batches of `samples`.

    Args:
        samples: One split, as photos or as their tiles.
        pixels: Their images, and the device that batches are made on.
        batch_size: Images in one rank's batch.
        task: `classify`, `segment` and `semantic` add their truth to the targets.
        seed: Gives the seed of the epoch at hand, on which alone order and augmentation depend.
            The last batch is then filled from the first, so that every step has the same shape.
            Without it, each image comes once, in order.
        augment: Changes a batch before it is normalised.
        num_classes: For `classify`.
        rank: Whose share of the batches to yield. In order, a rank's last may be None.
        weights: How often to draw each image, where not equally.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        pixels: Pixels,
        batch_size: int,
        task: str | None = None,
        seed: Callable[[], Sequence[int]] | None = None,
        augment: Callable[[Batch, torch.Generator], Batch] | None = None,
        *,
        num_classes: int = 0,
        rank: Rank = ALONE,
        weights: np.ndarray | None = None,
    ) -> None:
        self.samples, self.pixels, self.seed, self.augment = samples, pixels, seed, augment
        self.task, self.num_classes, self.rank, self.weights = task, num_classes, rank, weights
        self._masks = TruthMaps(samples, pixels.preprocessing, instances=task == "segment")
        self.batch_size = min(batch_size, math.ceil(len(samples) / (rank.of if seed else 1)))

    def __len__(self) -> int:
        return math.ceil(len(self.samples) / (self.batch_size * self.rank.of))

    def places(self) -> np.ndarray:
        """Where this rank's images stand in `samples`, when they come in order."""
        return np.concatenate(in_order(len(self.samples), self.batch_size, self.rank))

    def __iter__(self) -> Iterator[Any]:
        seed, count = self.seed() if self.seed else (0,), len(self.samples)
        steps = in_order(count, self.batch_size, self.rank)
        if self.seed:
            shared = np.random.default_rng(seed)
            steps = shuffled(count, self.batch_size, self.rank, shared, self.weights)
        filled = [indices for indices in steps if len(indices)]
        yield from self._batches(filled, np.random.default_rng([*seed, 1, self.rank.number]))
        yield from [None] * (len(steps) - len(filled))

    def _batches(self, steps: list[np.ndarray], rng: np.random.Generator) -> Iterator[Batch]:
        generator = torch.Generator(self.pixels.device)
        # The thread never touches CUDA: a call from it would break a graph's capture.
        for arrays in map_ahead(self._gather, steps, threads=1):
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
        sizes = sizes.clip(max=preprocessing.canvas_size)
        arrays = dict(zip(Targets._fields, pad_targets(samples, preprocessing), strict=False))
        if self.task == "classify":
            arrays["classes"] = self._classes(samples)
        elif self.task in ("segment", "semantic"):
            arrays["instances" if self.task == "segment" else "semantic"] = self._masks(samples)
        return {"images": self.pixels.fetch(samples), "sizes": sizes, **arrays}

    def _classes(self, samples: Sequence[Sample]) -> np.ndarray:
        labels = np.array([sample.label for sample in samples])
        return (labels[:, None] == np.arange(self.num_classes)).astype(np.float32)

    def _to_device(self, array: np.ndarray) -> Tensor:
        tensor, device = torch.from_numpy(array), self.pixels.device
        if device.type == "cuda":
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)
