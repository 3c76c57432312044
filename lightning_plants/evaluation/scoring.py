"""Scoring a model on one split: each epoch, at the end of a run, and on request."""

from collections.abc import Sequence
from typing import Any

import torch

from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.datamodules.loading.pixels import Pixels
from lightning_plants.datamodules.loading.tiling import tiled
from lightning_plants.evaluation.classification import ClassScorer
from lightning_plants.evaluation.detection import DetectionScorer, InstanceScorer
from lightning_plants.evaluation.reconstruction import ReconstructionScorer
from lightning_plants.evaluation.scorer import Scorer
from lightning_plants.evaluation.semantic import SemanticScorer
from lightning_plants.models.model import Model

SCORERS: dict[str, type[Scorer[Any]]] = {
    "detect": DetectionScorer,
    "segment": InstanceScorer,
    "semantic": SemanticScorer,
    "classify": ClassScorer,
    "pretrain": ReconstructionScorer,
}


def score_model(model: Model, loader: BatchLoader) -> Scorer[Any]:
    """Run over a split in float32, as prediction does, so that every machine agrees."""
    model.eval().to(loader.pixels.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return SCORERS[model.task](model, loader, final=True).run()


def score_samples(
    model: Model, samples: Sequence[Sample], device: torch.device, batch_size: int = 8
) -> Scorer[Any]:
    """Likewise for photos that are in no cache."""
    pixels = Pixels(samples, model.preprocessing).to(device)
    shown, classes = tiled(samples, model.preprocessing.tile), len(model.class_names)
    return score_model(
        model, BatchLoader(shown, pixels, batch_size, model.task, num_classes=classes)
    )
