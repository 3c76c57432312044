"""Top-k accuracy, macro precision, recall and F1, and the confusion matrix."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.evaluation.metric import PerImageMetric
from lightning_plants.evaluation.scores import OF_FINDS, Scores, score_counts, summed, tallies
from lightning_plants.tasks.classify import TOPS

_MOST_CLASSES = 5000  # in a confusion matrix


class Ranking(NamedTuple):
    """An image's five likeliest classes, best first."""

    labels: list[int]
    scores: list[float]


def _stats(truth: np.ndarray, ranked: np.ndarray) -> dict[str, Any]:
    hits, images = ranked == truth[:, None], np.arange(len(truth))
    rows = (
        tallies(images, truth, num_gt=1),
        tallies(images, ranked[:, 0], tp=hits[:, 0], num_pred=1),
    )
    values = {f"acc{top}": hits[:, :top].any(1).astype(float) for top in TOPS}
    return {"values": values, "ratios": OF_FINDS, "tallies": np.concatenate(rows)}


def score_classes(truth: np.ndarray, ranked: np.ndarray, class_names: Sequence[str]) -> Scores:
    """Score (N,) true labels against the (N, up to 5) likeliest ones."""
    parts = _stats(truth, ranked)
    counts = summed(parts["tallies"], parts["tallies"][:, 1], len(class_names))
    accuracies = {name: float(hits.mean()) for name, hits in parts["values"].items()}
    ratios = score_counts(counts, OF_FINDS, class_names)
    return Scores(accuracies | ratios.overall, ratios.per_class)


def _labels(samples: Sequence[Sample], results: Sequence[Ranking]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([s.label for s in samples]), np.array([r.labels for r in results])


class ClassMetric(PerImageMetric[Ranking]):
    """Keeps each photo's likeliest classes."""

    columns = ("truth", "predicted", "score", "second", "second_score")

    def image_results(self, outputs: list[Any], batch: Batch) -> list[Ranking]:
        probs = torch.stack(outputs)
        scores, labels = probs.topk(min(max(TOPS), probs.shape[1]))
        return list(map(Ranking, labels.tolist(), scores.tolist()))

    def score(self, samples: Sequence[Sample], results: Sequence[Ranking]) -> Scores:
        return score_classes(*_labels(samples, results), self.class_names)

    def stats(self, samples: Sequence[Sample], results: Sequence[Ranking]) -> dict[str, Any]:
        return _stats(*_labels(samples, results))

    def rows(self, sample: Sample, result: Ranking) -> Iterator[Sequence[object]]:
        assert sample.label is not None
        names, scores = self.class_names, [round(score, 5) for score in result.scores]
        first, second = (names[label] for label in result.labels[:2])
        yield names[sample.label], first, scores[0], second, scores[1]

    def tables(self, samples: Sequence[Sample], results: Sequence[Ranking]) -> dict[str, list[Any]]:
        """The confusion matrix: rows are true classes, and columns predicted ones."""
        names, count = self.class_names, len(self.class_names)
        if count > _MOST_CLASSES:
            return {}
        gt_labels, ranked = _labels(samples, results)
        cells = gt_labels * count + ranked[:, 0]
        matrix = np.bincount(cells, minlength=count**2).reshape(count, -1)
        rows = [(name, *row) for name, row in zip(names, matrix.tolist(), strict=True)]
        return {"confusion": [("true \\ predicted", *names), *rows]}
