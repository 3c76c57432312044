"""Top-k accuracy, macro precision, recall and F1, and the confusion matrix."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.evaluation.scorer import Scorer, Scores

_TOPS = (1, 3, 5)


class Ranking(NamedTuple):
    """An image's five likeliest classes, best first."""

    labels: list[int]
    scores: list[float]


def score_classes(truth: np.ndarray, ranked: np.ndarray, class_names: Sequence[str]) -> Scores:
    """From (N,) true labels, and the (N, up to 5) likeliest ones."""
    hits, count = ranked == truth[:, None], len(class_names)
    right = np.bincount(truth, hits[:, 0], count)
    true, said = np.bincount(truth, minlength=count), np.bincount(ranked[:, 0], minlength=count)
    by_class = {
        "precision": right / said.clip(min=1),
        "recall": right / true.clip(min=1),
        "f1": 2 * right / (true + said).clip(min=1),
    }
    present = np.flatnonzero(true).tolist()
    overall = {f"acc{top}": float(hits[:, :top].any(1).mean()) for top in _TOPS}
    overall |= {name: float(values[present].mean()) for name, values in by_class.items()}
    return Scores(
        overall,
        {class_names[i]: {name: float(own[i]) for name, own in by_class.items()} for i in present},
    )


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
        chances = torch.stack(found)
        scores, labels = chances.topk(min(max(_TOPS), chances.shape[1]))
        return losses, list(map(Ranking, labels.tolist(), scores.tolist()))

    def score(self, samples: Sequence[Sample], results: Sequence[Ranking]) -> Scores:
        truth, ranked = np.array([s.label for s in samples]), np.array([r.labels for r in results])
        return score_classes(truth, ranked, self.model.class_names)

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
