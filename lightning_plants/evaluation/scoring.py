"""Scoring a model on one split: each epoch, at the end of a run, and on request."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import torch

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.core.system.hardware import without_tf32
from lightning_plants.core.task import Task
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.datamodules.loading.pixels import Pixels
from lightning_plants.datamodules.loading.tiling import tiled
from lightning_plants.evaluation.intervals import Interval, intervals
from lightning_plants.evaluation.losses import LossMeter
from lightning_plants.evaluation.metric import PerImageMetric
from lightning_plants.evaluation.stats import PerImageStats


class Evaluation:
    """One pass of a model over a split. After `finish`, it holds the results of all ranks.

    `options` are those of the task's `PerImageMetric`.
    """

    def __init__(self, model: Any, **options: bool) -> None:
        self.model, self.losses = model, LossMeter()
        self.task: Task = model.task
        self.metric: PerImageMetric[Any] = self.task.metric_class()(
            model.class_names, model.preprocessing, model.threshold, **options
        )

    def add(self, batch: Batch | None) -> list[Any]:
        """Predict on a batch, keep its results and losses, and return the predictions."""
        outputs, losses = ([], {}) if batch is None else self.metric.run_model(self.model, batch)
        self.metric.update(outputs, batch)
        self.losses.add(losses, 0 if batch is None else len(batch.images))
        return outputs

    def finish(self) -> Self:
        """Join the ranks' results, and score them. Every rank must call it."""
        with self.metric.sync_context():
            self.samples, self.results = self.metric.by_photo()
        self.losses = self.losses.of_all_ranks()
        self.scores = self.metric.score(self.samples, self.results)
        self.metric.calibrates = False
        return self

    @torch.no_grad()
    def run(self, batches: Iterable[Batch | None]) -> Self:
        """Add all the batches, and finish."""
        for batch in batches:
            self.add(batch)
        return self.finish()

    def overall(self) -> dict[str, float]:
        """Scores and losses; where images are related to training ones, also without those."""
        metrics = {**self.scores.overall, **self.losses.means()}
        return metrics | {f"untouched_{name}": value for name, value in self._untouched.items()}

    def metrics(self) -> dict[str, float]:
        """One split's entry in `metrics.json`: the overall scores, and those of each class."""
        by_class = {
            f"{score}/{name}": value
            for name, scores in self.scores.per_class.items()
            for score, value in scores.items()
        }
        return self.overall() | by_class

    @cached_property
    def _untouched(self) -> dict[str, float]:
        kept = [i for i, sample in enumerate(self.samples) if not sample.related_to_train]
        if len(kept) == len(self.samples):
            return {}
        samples, results = [self.samples[i] for i in kept], [self.results[i] for i in kept]
        has_truth = self.task.labels.has_truth(samples)
        return {
            "images": len(kept),
            **(self.metric.score(samples, results).overall if has_truth else {}),
        }

    @cached_property
    def stats(self) -> PerImageStats:
        fields = self.metric.stats(self.samples, self.results)
        return PerImageStats.of(self.samples, self.model.class_names, **fields)

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """The 95% intervals of the overall scores, named alike."""
        bounds = intervals([self.stats], self.task.scores)
        if not all(untouched := [not sample.related_to_train for sample in self.samples]):
            of_untouched = intervals([self.stats], self.task.scores, untouched)
            bounds |= {f"untouched_{name}": pair for name, pair in of_untouched.items()}
        return bounds

    @property
    def groups(self) -> int:
        """How many groups of related images there are."""
        return len(set(self.stats.groups))


def score_model(model: Any, loader: BatchLoader) -> Evaluation:
    """Score a saved model on a split in float32, as prediction runs, so that machines agree."""
    model.eval().to(loader.pixels.device, memory_format=torch.channels_last)
    with without_tf32:
        return Evaluation(model).run(loader)


def sample_loader(
    model: Any, samples: Sequence[Sample], device: torch.device, batch_size: int = 8
) -> BatchLoader:
    """A model's batches of photos that are in no cache."""
    pixels = Pixels(samples, model.preprocessing).to(device)
    examples, num_classes = tiled(samples, model.preprocessing.tile), len(model.class_names)
    return BatchLoader(examples, pixels, batch_size, model.task, num_classes=num_classes)
