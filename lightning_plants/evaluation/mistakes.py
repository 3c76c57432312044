"""A detector's errors by kind, at its threshold."""

from typing import NamedTuple

import numpy as np
import torch

from lightning_plants.core.boxes import paired_iou
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections

CORRECT, MISSED, FALSE, WRONG_CLASS, LOOSE = "right", "missed", "false", "wrong class", "loose box"
KINDS = CORRECT, MISSED, FALSE, WRONG_CLASS, LOOSE
_SAME, _NEAR = 0.5, 0.1  # IoU


class Match(NamedTuple):
    """An object, a detection, or a pair of them. What it lacks is -1."""

    kind: str
    gt_index: int  # its place in the sample
    pred_index: int  # its place among the detections


def match_objects(
    sample: Sample, detections: Detections, gt_indices: np.ndarray, ignored: np.ndarray
) -> list[Match]:
    """Give each object and detection its kind. `gt_indices` and `ignored` are COCO's matches.

    The other detections, best first, take an object that is left: as the wrong class if they fit
    it, or as a loose box if they have its class and touch it. The rest are false.
    """
    matches = [
        Match(CORRECT, gt_index, i)
        for i, gt_index in enumerate(gt_indices.tolist())
        if gt_index >= 0
    ]
    unmatched = np.ones(len(sample.labels), bool)
    unmatched[gt_indices[gt_indices >= 0]] = False
    for index in np.flatnonzero((gt_indices < 0) & ~ignored).tolist():
        match = Match(FALSE, -1, index)
        if unmatched.any():
            iou = (
                paired_iou(detections.boxes[index], torch.from_numpy(sample.boxes)).numpy()
                * unmatched
            )
            same = sample.labels == int(detections.labels[index])
            for kind, ious, min_iou in (
                (WRONG_CLASS, iou * ~same, _SAME),
                (LOOSE, iou * same, _NEAR),
            ):
                if ious.max() >= min_iou:
                    match = Match(kind, int(ious.argmax()), index)
                    unmatched[match.gt_index] = False
                    break
        matches.append(match)
    return matches + [Match(MISSED, place, -1) for place in np.flatnonzero(unmatched).tolist()]
