"""A masked autoencoder's error, under masks that are the same in every epoch and on every rank."""

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.evaluation.scorer import Scorer
from lightning_plants.evaluation.scores import Scores

_PANEL_IMAGES, _PANEL_CELL, _PANEL_GAP = 6, 192, 4


class ReconstructionScorer(Scorer[float]):
    monitor = "loss"
    headline = ("loss",)
    method = "The loss is the mean squared error of the hidden patches, under fixed masks."
    columns = ("loss",)
    _shown: tuple[Tensor, ...] = ()  # for the panel: (3, H, W, 3) of images at even steps

    def judge(
        self, batch: Batch, samples: Sequence[Sample]
    ) -> tuple[dict[str, Tensor], list[float]]:
        patches = (batch.images.shape[-1] // self.model.head.patch_size) ** 2
        seeds = (zlib.crc32(ascii(sample.name).encode()) for sample in samples)
        noise = np.stack([np.random.default_rng(seed).permutation(patches) for seed in seeds])
        made = self.model.reconstruct(batch.images, torch.from_numpy(noise).to(batch.images.device))
        step = math.ceil(len(self._places) / _PANEL_IMAGES)
        if rows := list(range(-len(self.results) % step, len(samples), step)):
            self._shown += self._stages(batch.images[rows], made.hidden[rows], made.painted[rows])
        return {"pixels": made.errors.mean()}, made.errors.tolist()

    def score(self, samples: Sequence[Sample], results: Sequence[float]) -> Scores:
        return Scores({"loss": float(np.mean(results))})

    def contributions(self) -> dict[str, Any]:
        return {"values": {"loss": np.array(self.results)}}

    def rows(self, sample: Sample, result: float) -> Iterator[Sequence[object]]:
        yield (round(result, 5),)

    def _stages(self, images: Tensor, hidden: Tensor, painted: Tensor) -> tuple[Tensor, ...]:
        stages = [images, *(self.model.pasted(images, hidden, x) for x in (painted * 0, painted))]
        cells = F.interpolate(torch.cat(stages), _PANEL_CELL, mode="nearest-exact")
        return self.model.preprocessing.as_pixels(cells).unflatten(0, (3, -1)).unbind(1)

    @property
    def panel(self) -> Image.Image:
        """Three rows: the original, what the encoder saw, and the reconstruction."""
        cells = [F.pad(own, (0, 0, *[_PANEL_GAP // 2] * 4), value=255) for own in self._shown]
        return Image.fromarray(torch.cat(cells, 2).flatten(0, 1).numpy())
