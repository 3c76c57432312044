"""A frozen backbone's features, computed once, and a linear layer fitted to them."""

import itertools
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Features
from lightning_plants.core.system.distributed import current_rank, gathered
from lightning_plants.core.system.threads import with_progress
from lightning_plants.datamodules.augment.pipeline import Augment
from lightning_plants.datamodules.disk_cache import DiskCache
from lightning_plants.datamodules.loading.feature_loader import Views
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.datamodules.module import PlantData
from lightning_plants.models.model import Model

TWO_WAY = ("flip", "grayscale")  # the augmentations that either happen or do not
_PENALTY = 1.5  # on the squared weights, against the summed loss; chosen on five sets
_CHUNK = 16_384


class FeatureStore:
    """Features by image and view. They are kept in the cache folder, for later runs and folds."""

    def __init__(self, model: Model, data: PlantData, device: torch.device) -> None:
        self._encoder, self._data, self._device = model.encoder, data, device
        pattern = model.preprocessing.test_pattern(device)
        # What it makes of one picture tells apart its weights, its code and the precision.
        identity = zlib.crc32(self._encode(pattern).tobytes())
        name = "features", data.dataset.root, model.architecture, model.preprocessing, identity
        self._cache = DiskCache(name)
        self._known: dict[tuple[Any, ...], np.ndarray] = self._cache.recall() or {}

    def views(self, samples: Sequence[Sample], probs: Mapping[str, float]) -> Views:
        """Compute features for each combination of the `TWO_WAY` augmentations in `probs`."""
        ways = [
            tuple(itertools.compress(probs, applies))
            for applies in itertools.product((False, True), repeat=len(probs))
        ]
        odds = [math.prod(p if name in way else 1 - p for name, p in probs.items()) for way in ways]
        return Views(torch.stack([self._pooled(samples, way) for way in ways]), odds)

    def _pooled(self, samples: Sequence[Sample], way: tuple[str, ...]) -> Tensor:
        def key(sample: Sample) -> tuple[Any, ...]:
            return sample.name, sample.stamp, sample.value_range, way

        rank, data = current_rank(), self._data
        share = samples[rank.number :: rank.of]
        if missing := [sample for sample in share if key(sample) not in self._known]:
            augment = Augment(way, dict.fromkeys(way, 1.0), data.preprocessing.image_size)
            pixels = data.pixels.to(self._device)
            loader = BatchLoader(missing, pixels, data.batch_size, augment=augment if way else None)
            label = "Computing features" if rank.number == 0 else None
            batches = with_progress(loader, label, len(loader))
            rows = np.concatenate([self._encode(batch.images) for batch in batches])
            self._known |= zip(map(key, missing), rows, strict=True)
        before = len(self._known)
        for part in gathered({key(sample): self._known[key(sample)] for sample in share}):
            self._known |= part
        if missing or len(self._known) > before:
            self._cache.keep(self._known)
        return torch.from_numpy(np.stack([self._known[key(sample)] for sample in samples]))

    @torch.no_grad()
    def _encode(self, images: Tensor) -> np.ndarray:
        return self._encoder(images).pooled.float().cpu().numpy()


def solve_head(head: Any, pooled: Tensor, labels: Tensor, weights: Tensor) -> None:
    """Logistic regression by L-BFGS, on (N, C) features with (N,) labels and weights of mean 1."""
    solver = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")
    device = next(head.parameters()).device

    def objective() -> float:
        solver.zero_grad()
        squares = torch.stack([p.square().sum() for p in head.parameters() if p.ndim > 1])
        total = _PENALTY * squares.sum() / len(labels)
        total.backward()
        value = total.item()
        for chunk in zip(*(x.split(_CHUNK) for x in (pooled, labels, weights)), strict=True):
            features, gt_labels, weight = (x.to(device) for x in chunk)
            logits = head(Features((), features, (0, 0)))
            losses = F.cross_entropy(logits, gt_labels, reduction="none")
            loss = (losses * weight).sum() / len(labels)
            loss.backward()
            value += loss.item()
        return value

    solver.step(objective)
    solver.zero_grad()
