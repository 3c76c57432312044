"""Objects per image at a threshold, and the threshold that a detector is saved with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.evaluation.scores import Scores

_CANDIDATES = (np.arange(1, 100) / 100).astype(np.float32)
_NEARLY = 0.01  # of the best F1, which is the step of COCO's recalls


def _is_countable(sample: Sample) -> bool:
    return sample.crowds is None or not len(sample.crowds)


class Counts(NamedTuple):
    """True and predicted objects, as (images, classes)."""

    num_gt: np.ndarray
    num_pred: np.ndarray
    known: np.ndarray  # (images,) false where a crowd region hides the true number

    @classmethod
    def of(
        cls,
        samples: Sequence[Sample],
        detections: Sequence[Detections],
        classes: int,
        threshold: float,
    ) -> Counts:
        pred_labels = (pred.labels.numpy()[pred.scores.numpy() >= threshold] for pred in detections)
        return cls(
            np.stack([np.bincount(sample.labels, minlength=classes) for sample in samples]),
            np.stack([np.bincount(labels, minlength=classes) for labels in pred_labels]),
            np.array(list(map(_is_countable, samples))),
        )

    @property
    def excess(self) -> np.ndarray:
        """(images,) predicted less true objects; NaN where that is unknown."""
        return np.where(self.known, (self.num_pred - self.num_gt).sum(1), np.nan)

    def errors(self, class_names: Sequence[str]) -> Scores:
        """The mean absolute error of an image's total, and of each class that has true objects."""
        if not self.known.any():
            return Scores({})
        excess = (self.num_pred - self.num_gt)[self.known]
        by_class = {
            class_names[label]: {"count_mae": float(abs(excess[:, label]).mean())}
            for label in np.flatnonzero(self.num_gt.any(0)).tolist()
        }
        return Scores({"count_mae": float(abs(excess.sum(1)).mean())}, by_class)


def fit_threshold(
    labels: Sequence[int],
    scores: np.ndarray,
    samples: Sequence[Sample],
    detections: Sequence[Detections],
) -> float | None:
    """Choose, of the thresholds with nearly the best mean F1, the one that counts best.

    Counts alone would let false finds make up for misses. `scores` are those at which each of 101
    recalls is reached, for each of the `labels`. None if nothing is a true positive.
    """
    gt_labels = np.concatenate([s.labels for s in samples])
    joined = Detections.concatenated(detections)
    f1_sums = np.zeros(len(_CANDIDATES))
    for label, at_recalls in zip(labels, scores.T, strict=True):
        num_gt = (gt_labels == label).sum()
        pred_scores = np.sort(joined.scores[joined.labels == label].numpy())
        tp = np.ceil((at_recalls[1:] >= _CANDIDATES[:, None]).mean(1) * num_gt)
        f1_sums += 2 * tp / (num_gt + len(pred_scores) - pred_scores.searchsorted(_CANDIDATES))
    if not f1_sums.any():
        return None
    good = _CANDIDATES[f1_sums >= (1 - _NEARLY) * f1_sums.max()]
    errors = np.zeros(len(good))
    for sample, pred in zip(samples, detections, strict=True):
        if _is_countable(sample):
            errors += abs((pred.scores.numpy() >= good[:, None]).sum(1) - len(sample.labels))
    best = good[errors == errors.min()]
    return round(float(best[len(best) // 2]), 2)  # the middle leaves room on both sides
