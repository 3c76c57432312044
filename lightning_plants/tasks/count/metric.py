"""Precision, recall, F1 and count errors of points, matched one to one within a radius."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from lightning_plants.core.points import centres_of, spacing
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch, Detections
from lightning_plants.evaluation.coco import RECALLS
from lightning_plants.evaluation.counting import fit_threshold
from lightning_plants.evaluation.matches import Matches
from lightning_plants.evaluation.scores import OF_FINDS, Scores, score_counts, summed
from lightning_plants.tasks.detect.metric import BoxMetric


def matched(sample: Sample, found: Detections, radius: float) -> np.ndarray:
    """(N,): the labelled object of each point, or -1. The points come best first.

    Each takes an object if the earlier ones can make room, by augmenting paths. So at every
    threshold, as many points are matched as can be.
    """
    gt_of, pred_of = np.full(len(found), -1), dict[int, int]()
    tree, labels = KDTree(centres_of(sample.boxes)), found.labels.tolist()
    near = [
        [gt for gt in within if sample.labels[gt] == label]
        for within, label in zip(
            tree.query_ball_point(centres_of(found.boxes.numpy()), radius), labels, strict=True
        )
    ]
    for first in (pred for pred, within in enumerate(near) if within):
        reached_by, waiting, free = {}, deque([first]), -1
        while waiting and free < 0:
            for gt in near[pred := waiting.popleft()]:
                if gt not in reached_by:
                    reached_by[gt] = pred
                    if gt not in pred_of:
                        free = gt
                        break
                    waiting.append(pred_of[gt])
        while free >= 0:
            pred = pred_of[free] = reached_by[free]
            gt_of[pred], free = free, int(gt_of[pred])
    return gt_of


class PointMetric(BoxMetric):
    """Keeps each photo's points, as small boxes in its own pixels."""

    columns = ("class", "score", "x", "y")
    min_score = 0.02

    def image_results(self, outputs: list[Any], batch: Batch) -> list[Detections]:
        sizes = (sample.size for sample in batch.samples)
        return list(map(self.preprocessing.restore_points, outputs, sizes))

    def radius(self, samples: Sequence[Sample]) -> float:
        """The model's match radius; where a DataLoader trained it, half the points' spacing."""
        return self.preprocessing.match_radius or spacing(samples) / 2

    def _matches(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Matches:
        radius, joined = self.radius(samples), Detections.concatenated(results)
        gt_indices = np.concatenate(
            [matched(*x, radius) for x in zip(samples, results, strict=True)]
        )
        images, hits = np.repeat(range(len(results)), list(map(len, results))), gt_indices >= 0
        fields = images, joined.labels.numpy(), joined.scores.numpy(), hits.astype(np.int64)
        return Matches(*fields, np.zeros_like(gt_indices), gt_indices)

    def score(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Scores:
        names, matches = self.class_names, self._matches(samples, results)
        if self.calibrates:
            self.threshold = _fitted(matches, samples, results) or self.threshold
        rows = matches.tallies(samples, self.threshold)
        ratios = score_counts(summed(rows, rows[:, 1], len(names)), OF_FINDS, names)
        return ratios | self.counts(samples, results).errors(names)

    def stats(self, samples: Sequence[Sample], results: Sequence[Detections]) -> dict[str, Any]:
        return {
            "values": {"count_mae": abs(self.counts(samples, results).excess)},
            "ratios": OF_FINDS,
            "tallies": self._matches(samples, results).tallies(samples, self.threshold),
        }

    def rows(self, sample: Sample, result: Detections) -> Iterator[Sequence[object]]:
        """The points that reach the threshold; one empty line if there is none."""
        kept = result[result.scores >= self.threshold]
        points = centres_of(kept.boxes.numpy()).astype(float).round(2).tolist()
        for label, score, xy in zip(
            kept.labels.tolist(), kept.scores.tolist(), points, strict=True
        ):
            yield self.class_names[label], round(score, 5), *xy
        if not len(kept):
            yield [""] * len(self.columns)


def _fitted(
    matches: Matches, samples: Sequence[Sample], results: Sequence[Detections]
) -> float | None:
    """The threshold, chosen as a detector's is."""
    labels, num_gt = np.unique(np.concatenate([s.labels for s in samples]), return_counts=True)
    at_recalls = []
    for label, count in zip(labels, num_gt, strict=True):
        found = np.sort(matches.scores[(matches.labels == label) & (matches.hits > 0)])[::-1]
        needed = np.ceil(RECALLS * count - 1e-9).astype(int).clip(1, len(found) + 1)
        at_recalls.append(np.r_[found, 0][needed - 1])
    return fit_threshold(labels.tolist(), np.transpose(at_recalls), samples, results)
