"""Which detections are true positives, by COCO's rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.evaluation.coco import IOU_50, IOUS, evaluated
from lightning_plants.evaluation.scores import tallies

_IMAGES_AT_ONCE = 256  # the evaluator tells its matches as Python lists
_BITS = 1 << np.arange(IOUS)


class Matches(NamedTuple):
    """An entry for each detection, image by image."""

    images: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    hits: np.ndarray  # a bit for each IoU threshold: it has an object of its own
    ignored: np.ndarray  # likewise: it lies in a crowd region
    gt_indices: np.ndarray  # the place of its object in its image at IoU 0.5, or -1

    @classmethod
    def of(
        cls,
        samples: Sequence[Sample],
        detections: Sequence[Detections],
        class_names: Sequence[str],
        by_mask: bool = False,
    ) -> Matches:
        starts = np.cumsum([0, *map(len, detections)])
        hits, ignored, gt_indices = np.zeros((3, starts[-1]), np.int64)
        for first in range(0, len(samples), _IMAGES_AT_ONCE):
            part = slice(first, first + _IMAGES_AT_ONCE)
            sizes = (
                len(s.labels) + (0 if s.crowds is None else len(s.crowds)) for s in samples[part]
            )
            before = np.cumsum([0, *sizes])
            for entry in evaluated(samples[part], detections[part], class_names, by_mask).evalImgs:
                if entry and entry["dtIds"]:
                    rows = starts[first] + np.array(entry["dtIds"]) - 1
                    ignored[rows] = _BITS @ np.array(entry["dtIgnore"])
                    hits[rows] = _BITS @ np.array(entry["dtMatched"]) & ~ignored[rows]
                    gt_indices[rows] = entry["dtMatches"][IOU_50] - before[entry["image_id"]] - 1
        return cls(
            np.repeat(range(len(detections)), np.diff(starts)),
            np.concatenate([pred.labels.numpy() for pred in detections]),
            np.concatenate([pred.scores.numpy() for pred in detections]),
            hits,
            ignored,
            np.where(hits & 1, gt_indices, -1),
        )

    def tallies(self, samples: Sequence[Sample], threshold: float) -> np.ndarray:
        """Count the true objects, and the detections that reach the threshold, at IoU 0.5."""
        kept = (self.scores >= threshold) & (self.ignored & 1 == 0)
        gt_images = np.repeat(range(len(samples)), [len(s.labels) for s in samples])
        return np.concatenate(
            [
                tallies(gt_images, np.concatenate([s.labels for s in samples]), num_gt=1),
                tallies(self.images[kept], self.labels[kept], tp=self.hits[kept] & 1, num_pred=1),
            ]
        )

    def ranked(self) -> np.ndarray:
        """(D, 4) image, class, hits and ignored: by class, and then best first."""
        order = np.lexsort([-self.scores, self.labels])
        columns = self.images, self.labels, self.hits, self.ignored
        return np.column_stack(columns)[order].astype(np.int32)
