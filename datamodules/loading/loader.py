"""Batches on the training device, with no worker processes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.images import PAD
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import OBJECT_FIELDS, Batch, Targets
from lightning_plants.core.system.distributed import ALONE, Rank
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.core.task import Task
from lightning_plants.datamodules.loading.order import in_order, shuffled
from lightning_plants.datamodules.loading.pixels import Pixels
from lightning_plants.datamodules.loading.windows import cut_window

MIN_SLOTS = 8


def pad_targets(objects: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """Boxes, labels and validity, from each image's boxes and labels.

    The slots are the next power of two that holds this batch's fullest image: few shapes occur,
    so each can be captured, and a crowded image costs only the batches that it is in.
    """
    most = max(MIN_SLOTS, *(len(labels) for _, labels in objects))
    shape = len(objects), 1 << (most - 1).bit_length()
    boxes = np.zeros((*shape, 4), np.float32)
    labels, valid = np.zeros(shape, np.int64), np.zeros(shape, bool)
    for row, (gt_boxes, gt_labels) in enumerate(objects):
        count = len(gt_boxes)
        boxes[row, :count], labels[row, :count], valid[row, :count] = gt_boxes, gt_labels, True
    return [boxes, labels, valid]


def _crowded(
    sample: Sample, preprocessing: Preprocessing, corner: np.ndarray, side: int
) -> np.ndarray:
    """(S, S) bool: the crowd regions of a canvas or its window, without the labelled objects.

    Training greys them out, as their many objects would otherwise be learnt as background.
    """
    hidden, crowds = np.zeros((side, side), bool), (sample.photo or sample).crowds
    if crowds is not None:
        in_sample = crowds[:, :4] - (sample.tile.window[:2] * 2 if sample.tile else 0)
        for boxes, is_hidden in ((in_sample, True), (sample.boxes, False)):
            on_canvas = boxes * preprocessing.scale(sample.size) - np.tile(corner, 2)
            for x1, y1, x2, y2 in on_canvas.round().clip(0).astype(int).tolist():
                hidden[y1:y2, x1:x2] = is_hidden
    return hidden


class Epoch(NamedTuple):
    seed: Sequence[int]  # on which alone its order and augmentation depend
    done: int = 0  # batches to leave out, in a resumed run
    repeats_last: bool = False  # whether to give None for the last of those


class BatchLoader:
    """Yields normalised batches of `samples`.

    Args:
        samples: One split, as photos or as their tiles.
        pixels: Their images, and the device that batches are made on.
        batch_size: Images in one rank's batch.
        task: Adds its truth to the targets. Without one, they hold the boxes alone.
        epoch: Gives the epoch at hand, for training. The last batch is then filled from the first,
            so that every step has the same shape. Without it, each image comes once, in order.
        augment: Changes a batch before it is normalised.
        num_classes: How many the model has.
        rank: Whose share of the batches to yield. In order, a rank's last may be None.
        weights: How often to draw each image, where not equally.
        window: The side of the windows to cut from the canvases, for boxes alone.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        pixels: Pixels,
        batch_size: int,
        task: Task | None = None,
        epoch: Callable[[], Epoch] | None = None,
        augment: Callable[[Batch, torch.Generator], Batch] | None = None,
        *,
        num_classes: int = 0,
        rank: Rank = ALONE,
        weights: np.ndarray | None = None,
        window: int | None = None,
    ) -> None:
        self.samples, self.pixels, self.epoch, self.augment = samples, pixels, epoch, augment
        self.task, self.rank, self.weights, self.window = task, rank, weights, window
        self.hides_crowds = epoch is not None
        self._make_targets = task and task.target_maker(samples, pixels.preprocessing, num_classes)
        self.batch_size = min(batch_size, math.ceil(len(samples) / (rank.of if epoch else 1)))

    def __len__(self) -> int:
        return math.ceil(len(self.samples) / (self.batch_size * self.rank.of))

    def __iter__(self) -> Iterator[Any]:
        seed, done, repeats_last = self.epoch() if self.epoch else Epoch([0])
        count = len(self.samples)
        steps = in_order(count, self.batch_size, self.rank)
        if self.epoch:
            shared = np.random.default_rng(seed)
            steps = shuffled(count, self.batch_size, self.rank, shared, self.weights)
        filled = [indices for indices in steps if len(indices)]
        seeds = np.random.default_rng([*seed, 1, self.rank.number]).integers(
            2**63, size=len(filled)
        )
        if repeats_last:
            yield None
        yield from self.batches(filled[done:], seeds.tolist()[done:])
        yield from [None] * (len(steps) - len(filled))

    def batches(self, steps: list[np.ndarray], seeds: list[int]) -> Iterator[Batch]:
        """The batches of these indices into the samples, each augmented by its seed."""
        generator = torch.Generator(self.pixels.device)
        # The thread never touches CUDA: a call from it would break a graph's capture.
        gathered = map_ahead(
            lambda step: self._gather(*step), zip(steps, seeds, strict=True), threads=1
        )
        for arrays, indices, seed in zip(gathered, steps, seeds, strict=True):
            fields = {name: self._to_device(array) for name, array in arrays.items()}
            images = self.pixels.images(fields.pop("images"), self.window)
            if (hidden := fields.pop("hidden", None)) is not None:
                images = images.masked_fill(hidden[:, None], PAD)
            sizes = fields.pop("sizes")
            batch = Batch(
                images, Targets(**fields), sizes, self._samples_at(indices), indices.tolist()
            )
            if self.augment is not None:
                batch = self.augment(batch, generator.manual_seed(seed))
            yield batch._replace(images=self.pixels.preprocessing.normalise(batch.images))

    def _samples_at(self, indices: np.ndarray) -> list[Sample]:
        return [self.samples[index] for index in indices]

    def _gather(self, indices: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        samples, preprocessing = self._samples_at(indices), self.pixels.preprocessing
        sizes = np.array([preprocessing.fitted(sample.size) for sample in samples], np.float32)
        objects = [(s.boxes * preprocessing.scale(s.size), s.labels) for s in samples]
        corners, rng = np.zeros((len(samples), 2), np.int64), np.random.default_rng(seed)
        for row, (boxes, labels) in enumerate(objects if self.window else ()):
            corners[row], boxes, kept = cut_window(
                boxes, sizes[row].tolist(), self.window or 0, rng
            )
            objects[row] = boxes, labels[kept]
        sizes = sizes.clip(max=self.window or preprocessing.canvas_size)
        arrays = dict(zip(OBJECT_FIELDS, pad_targets(objects), strict=True))
        arrays |= self._make_targets(samples) if self._make_targets else {}
        if self.hides_crowds and any(
            (sample.photo or sample).crowds is not None for sample in samples
        ):
            side = self.window or preprocessing.canvas_size
            places = zip(samples, corners, strict=True)
            arrays["hidden"] = np.stack([_crowded(s, preprocessing, xy, side) for s, xy in places])
        return {
            "images": self.pixels.fetch(samples, corners, self.window),
            "sizes": sizes,
            **arrays,
        }

    def _to_device(self, array: np.ndarray) -> Tensor:
        tensor, device = torch.from_numpy(array), self.pixels.device
        if device.type == "cuda":
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)
