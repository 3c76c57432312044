"""Batches of features that a frozen backbone has computed once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.structures import Batch, Targets
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.datamodules.loading.map_bank import MapBank


@dataclass(frozen=True)
class Views:
    """The features of each way in which augmentation can show a split's images."""

    pooled: Tensor  # (views, images, C), on the CPU; the first view is the plain one
    probs: list[float]  # of each view

    @property
    def count(self) -> int:
        return len(self.probs)


class FeatureLoader(BatchLoader):
    """The batches of `loader`, with (B, C) features or (B, C, H, W) maps in place of images.

    `features` holds the views by split. Once it is emptied, as when the backbone is unfrozen, the
    batches hold images again.
    """

    def __init__(
        self, loader: BatchLoader, features: Mapping[str, Views | MapBank], split: str
    ) -> None:
        vars(self).update(vars(loader))
        self._features, self._split = features, split

    def batches(self, steps: list[np.ndarray], seeds: list[int]) -> Iterator[Batch]:
        for step, (indices, seed) in enumerate(zip(steps, seeds, strict=True)):
            if (views := self._features.get(self._split)) is None:
                yield from super().batches(steps[step:], seeds[step:])
                return
            if isinstance(views, MapBank):
                yield self._of_maps(views, indices, seed)
                continue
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

    def _of_maps(self, bank: MapBank, indices: np.ndarray, seed: int) -> Batch:
        maps, objects = bank.draw(indices, seed)
        images, samples = (
            self._to_device(maps).float().permute(0, 3, 1, 2),
            self._samples_at(indices),
        )
        targets = Targets(*map(self._to_device, objects))
        return Batch(images, targets, images.new_zeros(len(indices), 0), samples, indices.tolist())
