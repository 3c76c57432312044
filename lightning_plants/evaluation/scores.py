"""The scores' names, and those that follow from each class's right, true and predicted counts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

TITLES = {
    "map": "AP",
    "map50": "AP50",
    "map75": "AP75",
    "mask_map": "mask AP",
    "mask_map50": "mask AP50",
    "mask_map75": "mask AP75",
    "miou": "mIoU",
    "dice": "Dice",
    "acc1": "top-1",
    "acc3": "top-3",
    "acc5": "top-5",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "count_mae": "count MAE",
}
ERRORS = ("loss", "count_mae")  # of which less is better; the other scores run from 0 to 1
OF_FINDS, OF_PIXELS = ("precision", "recall", "f1"), ("miou", "dice")


def titles_of(metrics: Collection[str]) -> dict[str, str]:
    """The scores among `metrics`, with their titles; the loss if there is no other."""
    return {name: title for name, title in TITLES.items() if name in metrics} or {"loss": "loss"}


@dataclass(frozen=True)
class Scores:
    """A class with no true example has no scores, and is left out of the means."""

    overall: dict[str, float]
    per_class: dict[str, dict[str, float]] = field(default_factory=dict)
    best_threshold: float | None = None  # for objects: the score from which they count

    def __or__(self, other: "Scores") -> "Scores":
        per_class = {
            name: own | other.per_class.get(name, {}) for name, own in self.per_class.items()
        }
        return Scores(self.overall | other.overall, per_class, self.best_threshold)


def class_ratios(counts: np.ndarray, name: str) -> np.ndarray:
    """(..., K) from (3, ..., K) right, true and predicted counts; NaN for a class that has none.

    A pixel class counts where it is only predicted, too.
    """
    right, true, said = counts
    whole = {"precision": said, "recall": true, "miou": true + said - right}
    share = right / np.maximum(whole.get(name, (true + said) / 2), 0.5)
    return np.where(true + said if name in OF_PIXELS else true, share, np.nan)


def mean_of_known(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """NaN where all are, without NumPy's warning."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def score_counts(counts: np.ndarray, names: Sequence[str], class_names: Sequence[str]) -> Scores:
    """The named ratios of (3, K) counts, by class and as macro averages."""
    ratios = {name: class_ratios(counts, name) for name in names}
    present = np.flatnonzero(np.isfinite(ratios[names[0]])).tolist()
    return Scores(
        {name: float(np.nan_to_num(mean_of_known(own))) for name, own in ratios.items()},
        {class_names[k]: {name: float(own[k]) for name, own in ratios.items()} for k in present},
    )


def tallies(images: np.ndarray, labels: np.ndarray, **counts: np.ndarray | int) -> np.ndarray:
    """(M, 5) rows of image, class, and its `right`, `true` and `said` counts. Rows add up."""
    columns = (counts.get(kind, 0) for kind in ("right", "true", "said"))
    return np.column_stack(np.broadcast_arrays(images, labels, *columns)).astype(np.int64)


def summed(rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """(3, count): the counts of `tallies`, added up at each row's place."""
    return np.stack([np.bincount(places, column, count) for column in rows[:, 2:].T])
