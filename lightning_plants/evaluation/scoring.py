"""Scoring a model on one split: each epoch, at the end of a run, and on request."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch, Detections
from lightning_plants.datamodules.loader import BatchLoader
from lightning_plants.evaluation.detection import MIN_SCORE, DetectionScores, score_detections
from lightning_plants.models import Model


class LossMeter:
    """Means of named losses. They stay on the device until they are asked for."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._sums: Tensor | float = 0.0
        self.images = 0

    def add(self, losses: dict[str, Tensor], images: int) -> None:
        self._names = list(losses)
        self._sums = self._sums + torch.stack(list(losses.values())).detach() * images
        self.images += images

    def means(self) -> dict[str, float]:
        """`loss`, and `loss_<name>` for each of its parts."""
        if not isinstance(self._sums, Tensor):
            return {}
        values = (self._sums / self.images).tolist()
        parts = {f"loss_{name}": value for name, value in zip(self._names, values, strict=True)}
        return {"loss": sum(values), **parts}


class DetectionScorer:
    """Takes the batches of `samples` in order, and keeps what the model found in each photo."""

    def __init__(self, model: Model, samples: Sequence[Sample]) -> None:
        self.model, self.samples = model, samples
        self.found: list[Detections] = []
        self.losses = LossMeter()

    def add(self, batch: Batch) -> None:
        features = self.model.encoder(batch.images)
        self.losses.add(self.model.head.loss(features, batch.targets), len(batch.images))
        for found in self.model.head.predict(features, MIN_SCORE):
            size = self.samples[len(self.found)].size
            self.found.append(self.model.preprocessing.restore(found, size))

    def scores(self) -> DetectionScores:
        return score_detections(self.samples[: len(self.found)], self.found, self.model.class_names)

    def overall(self, scores: DetectionScores) -> dict[str, float]:
        """Scores and losses; where groups straddle the split, also the scores without them."""
        metrics = {**scores.overall, **self.losses.means()}
        kept = [i for i in range(len(self.found)) if not self.samples[i].related_to_train]
        if len(kept) < len(self.found):
            samples, found = [self.samples[i] for i in kept], [self.found[i] for i in kept]
            metrics["untouched_images"] = len(kept)
            if any(len(sample.labels) for sample in samples):
                untouched = score_detections(samples, found, self.model.class_names).overall
                metrics |= {f"untouched_{name}": value for name, value in untouched.items()}
        return metrics

    def metrics(self) -> dict[str, float]:
        """One split's entry in `metrics.json`."""
        scores = self.scores()
        by_class = {
            f"{metric}/{name}": value
            for name, own in scores.per_class.items()
            for metric, value in own.items()
        }
        return self.overall(scores) | by_class


def score_model(model: Model, loader: BatchLoader) -> DetectionScorer:
    """Run over a split in float32, as prediction does, so that every machine agrees."""
    scorer = DetectionScorer(model.eval(), loader.samples)
    model.to(loader.pixels.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    with torch.no_grad():
        for batch in loader:
            scorer.add(batch)
    return scorer
