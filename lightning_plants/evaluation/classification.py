"""Top-k accuracy, macro precision, recall and F1, and the confusion matrix."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.evaluation.scorer import Scorer
from lightning_plants.evaluation.scores import OF_FINDS, Scores, score_counts, summed, tallies

_TOPS = (1, 3, 5)


class Ranking(NamedTuple):
    """An image's five likeliest classes, best first."""

    labels: list[int]
    scores: list[float]


def _contributions(truth: np.ndarray, ranked: np.ndarray) -> dict[str, Any]:
    hits, images = ranked == truth[:, None], np.arange(len(truth))
    rows = tallies(images, truth, true=1), tallies(images, ranked[:, 0], right=hits[:, 0], said=1)
    values = {f"acc{top}": hits[:, :top].any(1).astype(float) for top in _TOPS}
    return {"values": values, "ratios": OF_FINDS, "tallies": np.concatenate(rows)}


def score_classes(truth: np.ndarray, ranked: np.ndarray, class_names: Sequence[str]) -> Scores:
    """From (N,) true labels, and the (N, up to 5) likeliest ones."""
    parts = _contributions(truth, ranked)
    counts = summed(parts["tallies"], parts["tallies"][:, 1], len(class_names))
    accuracies = {name: float(own.mean()) for name, own in parts["values"].items()}
    ratios = score_counts(counts, OF_FINDS, class_names)
    return Scores(accuracies | ratios.overall, ratios.per_class)


def _labels(samples: Sequence[Sample], results: Sequence[Ranking]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([s.label for s in samples]), np.array([r.labels for r in results])


class ClassScorer(Scorer[Ranking]):
    monitor = "acc1"
    choosable = ("acc1", "acc3", "acc5", "precision", "recall", "f1")
    headline = ("acc1", "f1", "untouched_acc1")
    method = "Precision, recall and F1 are macro averages, over the classes that the split holds."
    columns = ("truth", "predicted", "score", "second", "second_score")

    def judge(
        self, batch: Batch, samples: Sequence[Sample]
    ) -> tuple[dict[str, Tensor], list[Ranking]]:
        found, losses = self.model.predict_with_losses(batch.images, batch.targets, 0.0)
        probs = torch.stack(found)
        scores, labels = probs.topk(min(max(_TOPS), probs.shape[1]))
        return losses, list(map(Ranking, labels.tolist(), scores.tolist()))

    def score(self, samples: Sequence[Sample], results: Sequence[Ranking]) -> Scores:
        return score_classes(*_labels(samples, results), self.model.class_names)

    def contributions(self) -> dict[str, Any]:
        return _contributions(*_labels(self.samples, self.results))

    def rows(self, sample: Sample, result: Ranking) -> Iterator[Sequence[object]]:
        names, (first, second, *_), scores = self.model.class_names, *result
        yield (
            *(names[sample.label], names[first], round(scores[0], 5)),
            *(names[second], round(scores[1], 5)),
        )

    def confusion(self) -> np.ndarray:
        """(K, K) counts of images: rows are true classes, columns predicted ones."""
        count = len(self.model.class_names)
        truth = np.array([sample.label for sample in self.samples])
        cells = truth * count + [result.labels[0] for result in self.results]
        return np.bincount(cells, minlength=count**2).reshape(count, count)
