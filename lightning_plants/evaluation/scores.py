"""A split's scores, and those that follow from counts by class or from pairs of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

OF_FINDS, OF_PIXELS = ("precision", "recall", "f1"), ("miou", "dice", "foreground_dice")


@dataclass(frozen=True)
class Scores:
    """Scores by name. A class with no true example has none, and is left out of the means."""

    overall: dict[str, float]
    per_class: dict[str, dict[str, float]] = field(default_factory=dict)

    def __or__(self, other: Scores) -> Scores:
        per_class = {
            name: scores | other.per_class.get(name, {}) for name, scores in self.per_class.items()
        }
        return Scores(self.overall | other.overall, per_class)


def class_ratios(counts: np.ndarray, name: str) -> np.ndarray:
    """(..., K) ratios from (3, ..., K) true positives, true counts and predicted counts.

    A class with no true example gets NaN. A pixel class counts where it is only predicted, too.
    """
    tp, num_gt, num_pred = counts
    totals = {"precision": num_pred, "recall": num_gt, "miou": num_gt + num_pred - tp}
    share = tp / np.maximum(totals.get(name, (num_gt + num_pred) / 2), 0.5)
    if name == "foreground_dice":
        share[..., 0] = np.nan
    return np.where(num_gt + num_pred if name in OF_PIXELS else num_gt, share, np.nan)


def mean_of_known(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of the values that are not NaN; NaN where all are, without NumPy's warning."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def score_counts(counts: np.ndarray, names: Sequence[str], class_names: Sequence[str]) -> Scores:
    """The named ratios of (3, K) counts, by class and as macro averages."""
    ratios = {name: class_ratios(counts, name) for name in names}
    of_each = [name for name in names if name != "foreground_dice"]
    present = np.flatnonzero(np.isfinite(ratios[names[0]])).tolist()
    return Scores(
        {name: float(np.nan_to_num(mean_of_known(by_class))) for name, by_class in ratios.items()},
        {class_names[k]: {name: float(ratios[name][k]) for name in of_each} for k in present},
    )


def error_moments(pairs: np.ndarray) -> np.ndarray:
    """(4, N) from (N, 2) true and predicted numbers: what `agreement_scores` takes the means of."""
    errors, centred = pairs[:, 1] - pairs[:, 0], pairs[:, 0] - pairs[:, 0].mean()
    return np.stack([abs(errors), errors**2, centred, centred**2])


def agreement_scores(means: np.ndarray) -> dict[str, np.ndarray]:
    """MAE, RMSE and R² about the line of equality. R² is NaN where the truth does not vary."""
    absolute, squared, centred, centred_squared = means
    variance = centred_squared - centred**2
    variance = np.where(variance > 1e-9 * centred_squared, variance, np.nan)
    return {"mae": absolute, "rmse": np.sqrt(squared), "r2": 1 - squared / variance}


def tallies(
    images: np.ndarray, labels: Any, tp: Any = 0, num_gt: Any = 0, num_pred: Any = 0
) -> np.ndarray:
    """(M, 5) rows of an image, a class and their three counts. Rows add up."""
    columns = np.broadcast_arrays(images, labels, tp, num_gt, num_pred)
    return np.column_stack(columns).astype(np.int64)


def summed(rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """(3, count): the counts of `tallies`, added up at each row's place."""
    return np.stack([np.bincount(places, column, count) for column in rows[:, 2:].T])
