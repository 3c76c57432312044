"""Batches of features that a frozen backbone has computed once."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.structures import Batch, Targets
from lightning_plants.datamodules.loading.loader import BatchLoader


class Views(NamedTuple):
    """The features of each way in which augmentation can show a split's images."""

    pooled: Tensor  # (views, images, C), on the CPU; the first view is the plain one
    probs: list[float]  # of each view


class FeatureLoader(BatchLoader):
    """The batches of `loader`, with (B, C) features where their images would be.

    `features` holds the views by split. Once it is emptied, as when the backbone is unfrozen, the
    batches hold images again.
    """

    def __init__(self, loader: BatchLoader, features: Mapping[str, Views], split: str) -> None:
        vars(self).update(vars(loader))
        self._features, self._split = features, split

    def _batches(self, steps: list[np.ndarray], seeds: list[int]) -> Iterator[Batch]:
        for step, (indices, seed) in enumerate(zip(steps, seeds, strict=True)):
            if (views := self._features.get(self._split)) is None:
                yield from super()._batches(steps[step:], seeds[step:])
                return
            drawn = np.random.default_rng(seed).choice(
                len(views.probs), len(indices), p=views.probs
            )
            pooled = views.pooled[torch.from_numpy(drawn), torch.from_numpy(indices)]
            pooled, samples = self._to_device(pooled.numpy()), self._samples_at(indices)
            arrays = self._make_targets(samples) if self._make_targets else {}
            empty = pooled.new_zeros(len(indices), 0)
            fields = {name: self._to_device(array) for name, array in arrays.items()}
            targets = Targets(empty, empty, empty, **fields)
            yield Batch(pooled, targets, empty, samples, indices.tolist())
