"""Which images each rank takes in each step."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.core.system.distributed import Rank


def in_order(count: int, batch_size: int, rank: Rank) -> list[np.ndarray]:
    """Each image once, in the batches that one process would make, dealt out to the ranks.

    All ranks get the same number of steps, so a rank's last one may be empty.
    """
    batches = np.split(np.arange(count), range(batch_size, count, batch_size))
    batches += [np.arange(0)] * (-len(batches) % rank.of)
    return batches[rank.number :: rank.of]


def shuffled(
    count: int,
    batch_size: int,
    rank: Rank,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
) -> list[np.ndarray]:
    """A rank's part of each step's joined batch. The last is filled, so that shapes are static."""
    steps = math.ceil(count / (batch_size * rank.of))
    order = np.arange(count)
    if weights is not None:  # systematic sampling: each image is drawn its expected count, ±1
        points = (order + rng.random()) * weights.sum() / count
        order = np.searchsorted(weights.cumsum(), points).clip(max=count - 1)
    return list(np.resize(rng.permutation(order), (steps, rank.of, batch_size))[:, rank.number])


def balancing_weights(samples: Sequence[Sample]) -> np.ndarray:
    """Sampling weights that make all classes equally frequent. An image's rarest class counts."""
    classes = [sample.classes or {-1} for sample in samples]
    counts = Counter(label for labels in classes for label in labels)
    if counts[-1]:  # images without objects are not oversampled as a rare class
        counts[-1] = max(counts.values())
    return np.array([1 / min(counts[label] for label in labels) for labels in classes])
