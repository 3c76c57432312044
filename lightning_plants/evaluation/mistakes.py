"""A detector's errors by kind, at its threshold."""

from typing import NamedTuple

import numpy as np
import torch

from lightning_plants.core.boxes import paired_iou
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections

RIGHT, MISSED, FALSE, WRONG_CLASS, LOOSE = "right", "missed", "false", "wrong class", "loose box"
KINDS = RIGHT, MISSED, FALSE, WRONG_CLASS, LOOSE
_SAME, _NEAR = 0.5, 0.1  # IoU


class Outcome(NamedTuple):
    """An object, a detection, or a pair of them. What it lacks is -1."""

    kind: str
    truth: int  # its place in the sample
    found: int  # its place among the detections


def outcomes(
    sample: Sample, found: Detections, owners: np.ndarray, ignored: np.ndarray
) -> list[Outcome]:
    """Each object and each detection once. `owners` and `ignored` are COCO's matches.

    The other detections, best first, take an object that is left: as the wrong class if they fit
    it, or as a loose box if they have its class and touch it. The rest are false.
    """
    told = [Outcome(RIGHT, owner, i) for i, owner in enumerate(owners.tolist()) if owner >= 0]
    left = np.ones(len(sample.labels), bool)
    left[owners[owners >= 0]] = False
    for index in np.flatnonzero((owners < 0) & ~ignored).tolist():
        outcome = Outcome(FALSE, -1, index)
        if left.any():
            iou = paired_iou(found.boxes[index], torch.from_numpy(sample.boxes)).numpy() * left
            same = sample.labels == int(found.labels[index])
            for kind, fits, least in (
                (WRONG_CLASS, iou * ~same, _SAME),
                (LOOSE, iou * same, _NEAR),
            ):
                if fits.max() >= least:
                    outcome = Outcome(kind, int(fits.argmax()), index)
                    left[outcome.truth] = False
                    break
        told.append(outcome)
    return told + [Outcome(MISSED, place, -1) for place in np.flatnonzero(left).tolist()]
