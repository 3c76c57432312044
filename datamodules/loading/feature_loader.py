"""Batches of features that a frozen backbone has computed once."""

from collections.abc import Iterator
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
    """The batches of `loader`, with (B, C) features where their images would be."""

    def __init__(self, loader: BatchLoader, views: Views) -> None:
        vars(self).update(vars(loader))
        self.views = views

    def _batches(self, steps: list[np.ndarray], seeds: list[int]) -> Iterator[Batch]:
        for indices, seed in zip(steps, seeds, strict=True):
            rng = np.random.default_rng(seed)
            shown = rng.choice(len(self.views.probs), len(indices), p=self.views.probs)
            pooled = self.views.pooled[torch.from_numpy(shown), torch.from_numpy(indices)]
            classes = self._to_device(self._classes([self.samples[index] for index in indices]))
            nothing = classes.new_zeros(len(indices), 0)
            targets = Targets(nothing, nothing, nothing, classes=classes)
            yield Batch(self._to_device(pooled.numpy()), targets, nothing)
