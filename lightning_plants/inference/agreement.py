"""Whether an exported model gives what its original does, from photo to result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from lightning_plants.core.boxes import paired_iou
from lightning_plants.inference.predictor import Predictor
from lightning_plants.inference.results import Prediction

_CHANCE = 2e-3  # by which a probability may differ
_PIXELS = 2e-3  # the share of a mask that may
_SAME_IOU, _BEST = 0.98, 100
_MOST = 0.95  # of the objects must agree: rounding can tip NMS, and move a RoIPool's edge


def difference(original: Predictor, exported: Predictor, photos: Sequence[Any]) -> str | None:
    """What differs, if anything. The export gets the photos three at a time."""
    task, threshold = original.model.task, original.threshold / 4
    ours = original.predict(photos, threshold)
    if task in ("detect", "segment") and not any(map(len, ours)):
        ours = original.predict(photos, threshold := 1e-4)
    pairs = list(zip(ours, exported.predict(photos, threshold, batch_size=3), strict=True))
    if task == "classify":
        gap = max(
            abs(a.scores[a.labels.argsort()] - b.scores[b.labels.argsort()]).max() for a, b in pairs
        )
        return None if gap <= _CHANCE else f"a class's probability differs by {gap:.3f}"
    if task == "semantic":
        gap = np.mean([(a.mask != b.mask).mean() for a, b in pairs])
        return None if gap <= _PIXELS else f"{gap:.1%} of the pixels get another class"
    fates = [_fates(*pair, threshold) for both in pairs for pair in (both, both[::-1])]
    same, tied = np.concatenate(fates, 1)
    if len(same) and (same.mean() < 0.5 or (same | tied).mean() < _MOST):
        return f"{1 - same.mean():.0%} of the objects differ"
    return None


def _fates(ours: Prediction, theirs: Prediction, threshold: float) -> np.ndarray:
    """(2, N) for our best objects: whether they have a twin; and whether a rival in NMS's tie."""
    count = min(_BEST, int((ours.scores > threshold + _CHANCE).sum()))
    iou = paired_iou(
        torch.from_numpy(ours.boxes[:count, None]), torch.from_numpy(theirs.boxes)
    ).numpy()
    iou *= ours.labels[:count, None] == theirs.labels
    gap = abs(ours.scores[:count, None] - theirs.scores)
    twins = (iou > _SAME_IOU) & (gap <= _CHANCE)
    if ours.box_masks is not None and theirs.box_masks is not None:
        a, b = twins.nonzero()
        twins[a, b] = abs(ours.box_masks[a] - theirs.box_masks[b]).mean((1, 2)) <= 5 * _CHANCE
    return np.stack([twins.any(1), ((iou > 0.25) & (iou <= _SAME_IOU) & (gap < 1e-5)).any(1)])
