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

    true: np.ndarray
    said: np.ndarray
    known: np.ndarray  # (images,) false where a crowd region hides the true number

    @classmethod
    def of(
        cls, samples: Sequence[Sample], found: Sequence[Detections], classes: int, threshold: float
    ) -> "Counts":
        said = (one.labels.numpy()[one.scores.numpy() >= threshold] for one in found)
        return cls(
            np.stack([np.bincount(sample.labels, minlength=classes) for sample in samples]),
            np.stack([np.bincount(labels, minlength=classes) for labels in said]),
            np.array(list(map(_is_countable, samples))),
        )

    @property
    def excess(self) -> np.ndarray:
        """(images,) predicted less true objects; NaN where that is unknown."""
        return np.where(self.known, (self.said - self.true).sum(1), np.nan)

    def errors(self, class_names: Sequence[str]) -> Scores:
        """The mean absolute error of an image's total, and of each class that has true objects."""
        if not self.known.any():
            return Scores({})
        excess = (self.said - self.true)[self.known]
        by_class = {
            class_names[label]: {"count_mae": float(abs(excess[:, label]).mean())}
            for label in np.flatnonzero(self.true.any(0)).tolist()
        }
        return Scores({"count_mae": float(abs(excess.sum(1)).mean())}, by_class)


def fit_threshold(
    labels: Sequence[int],
    scores: np.ndarray,
    samples: Sequence[Sample],
    found: Sequence[Detections],
) -> float | None:
    """Of the thresholds with nearly the best mean F1, the one that counts best.

    Counts alone would let false finds make up for misses. `scores` are those at which each of 101
    recalls is reached, for each of the `labels`. None if nothing was found rightly.
    """
    true, every = np.concatenate([s.labels for s in samples]), Detections.concatenated(found)
    summed = np.zeros(len(_CANDIDATES))
    for label, own in zip(labels, scores.T, strict=True):
        count, finds = (true == label).sum(), np.sort(every.scores[every.labels == label].numpy())
        right = np.ceil((own[1:] >= _CANDIDATES[:, None]).mean(1) * count)
        summed += 2 * right / (count + len(finds) - finds.searchsorted(_CANDIDATES))
    if not summed.any():
        return None
    good = _CANDIDATES[summed >= (1 - _NEARLY) * summed.max()]
    errors = np.zeros(len(good))
    for sample, one in zip(samples, found, strict=True):
        if _is_countable(sample):
            errors += abs((one.scores.numpy() >= good[:, None]).sum(1) - len(sample.labels))
    best = good[errors == errors.min()]
    return round(float(best[len(best) // 2]), 2)  # the middle leaves room on both sides
