"""A masked autoencoder's error, under masks that are the same in every epoch and on every rank."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.evaluation.metric import PerImageMetric
from lightning_plants.evaluation.scores import Scores
from lightning_plants.models.autoencoder import Autoencoder, Reconstruction


def reconstruct(model: Autoencoder, batch: Batch) -> Reconstruction:
    """Paint each image's hidden patches, which its name alone chooses."""
    patches = (batch.images.shape[-1] // model.head.patch_size) ** 2
    seeds = (zlib.crc32(ascii(sample.name).encode()) for sample in batch.samples)
    noise = np.stack([np.random.default_rng(seed).permutation(patches) for seed in seeds])
    return model.reconstruct(batch.images, torch.from_numpy(noise).to(batch.images.device))


class ReconstructionMetric(PerImageMetric[float]):
    """Keeps each photo's mean squared error."""

    columns = ("loss",)

    def run_model(self, model: Any, batch: Batch) -> tuple[list[Any], dict[str, Tensor]]:
        errors = reconstruct(model, batch).errors
        return list(errors), {"pixels": errors.mean()}

    def image_results(self, outputs: list[Any], batch: Batch) -> list[float]:
        return torch.stack(outputs).tolist()

    def score(self, samples: Sequence[Sample], results: Sequence[float]) -> Scores:
        return Scores({"loss": float(np.mean(results))})

    def stats(self, samples: Sequence[Sample], results: Sequence[float]) -> dict[str, Any]:
        return {"values": {"loss": np.array(results)}}

    def rows(self, sample: Sample, result: float) -> Iterator[Sequence[object]]:
        yield (round(result, 5),)
