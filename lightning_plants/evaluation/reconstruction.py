"""A masked autoencoder's error, under masks that are the same in every epoch and on every rank."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.autoencoder import Reconstruction
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.evaluation.scorer import Scorer, Scores

_PANEL_IMAGES, _PANEL_CELL, _PANEL_GAP = 6, 192, 4


class ReconstructionScorer(Scorer[float]):
    monitor = "loss"
    headline = ("loss",)
    method = "The loss is the mean squared error of the hidden patches, under fixed masks."
    columns = ("loss",)
    panel: Image.Image | None = None  # the first images: original, masked and reconstructed

    def judge(
        self, batch: Batch, samples: Sequence[Sample]
    ) -> tuple[dict[str, Tensor], list[float]]:
        patches = (batch.images.shape[-1] // self.model.head.patch_size) ** 2
        seeds = (zlib.crc32(ascii(sample.name).encode()) for sample in samples)
        noise = np.stack([np.random.default_rng(seed).permutation(patches) for seed in seeds])
        made = self.model.reconstruct(batch.images, torch.from_numpy(noise).to(batch.images.device))
        if self.panel is None:
            self.panel = self._draw(batch.images, made)
        return {"pixels": made.errors.mean()}, made.errors.tolist()

    def score(self, samples: Sequence[Sample], results: Sequence[float]) -> Scores:
        return Scores({"loss": float(np.mean(results))})

    def rows(self, sample: Sample, result: float) -> Iterator[Sequence[object]]:
        yield (round(result, 5),)

    def _draw(self, images: Tensor, made: Reconstruction) -> Image.Image:
        images, hidden, painted = (x[:_PANEL_IMAGES] for x in (images, made.hidden, made.painted))
        stages = [images, *(self.model.pasted(images, hidden, x) for x in (painted * 0, painted))]
        cells = F.interpolate(torch.cat(stages), _PANEL_CELL, mode="nearest-exact")
        pixels = F.pad(
            self.model.preprocessing.as_pixels(cells), (0, 0, *[_PANEL_GAP // 2] * 4), value=255
        )
        lines = [torch.cat(list(line), 1) for line in pixels.split(len(images))]
        return Image.fromarray(torch.cat(lines).numpy())
