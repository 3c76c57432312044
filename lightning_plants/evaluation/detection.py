"""COCO-style average precision, in each photo's own pixels and with no cap on objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import hotcoco
import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections

TITLES = {"map": "AP", "map50": "AP50", "map75": "AP75"}
MIN_SCORE = 0.001  # detections are scored down to this
_IOU_50, _IOU_75 = 0, 5  # places among COCO's thresholds 0.5, 0.55, ... 0.95


@dataclass(frozen=True)
class DetectionScores:
    """Scores from 0 to 1. A class with no true object has none, and is left out of the means."""

    overall: dict[str, float]  # map, map50, map75
    per_class: dict[str, dict[str, float]]
    best_threshold: float | None  # the score with the highest mean F1 at IoU 0.5


def score_detections(
    samples: Sequence[Sample], found: Sequence[Detections], class_names: Sequence[str]
) -> DetectionScores:
    """Compare detections, on the CPU and in the photos' pixels, with the samples' objects."""
    objects = [np.column_stack([s.boxes, s.labels, np.zeros(len(s.labels))]) for s in samples]
    for index, sample in enumerate(samples):
        if sample.crowds is not None:
            flagged = np.column_stack([sample.crowds, np.ones(len(sample.crowds))])
            objects[index] = np.concatenate([objects[index], flagged])
    labels, is_crowd = np.concatenate(objects)[:, 4:].astype(np.int64).T
    truth = hotcoco.COCO.from_arrays(
        images=[{"id": i, "width": s.size[0], "height": s.size[1]} for i, s in enumerate(samples)],
        categories=[{"id": i, "name": name} for i, name in enumerate(class_names)],
        image_ids=np.repeat(range(len(samples)), list(map(len, objects))),
        category_ids=labels.copy(),
        boxes=_xywh([own[:, :4] for own in objects]),
        iscrowd=is_crowd.copy(),
    )
    rows = np.column_stack(
        [
            np.repeat(range(len(samples)), [len(one) for one in found]),
            _xywh([one.boxes.numpy() for one in found]),
            np.concatenate([one.scores.numpy() for one in found]),
            np.concatenate([one.labels.numpy() for one in found]),
        ]
    )
    evaluator = hotcoco.COCOeval(truth, truth.load_res(rows), "bbox")
    # Whole lists: hotcoco ignores a change to one item.
    evaluator.params.maxDets = [max(1, *map(len, found))]
    evaluator.params.areaRng = [[0, 1e12]]
    evaluator.params.areaRngLbl = ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    curves: Any = evaluator.eval
    precision = np.asarray(curves["precision"])[..., 0, 0]  # (IoU, recall, class)
    present = np.flatnonzero(precision[0, 0] >= 0)
    scores = np.asarray(curves["scores"])[_IOU_50, :, :, 0, 0]
    return DetectionScores(
        _means(precision[..., present]),
        {class_names[index]: _means(precision[..., index]) for index in present.tolist()},
        _best_threshold(precision[_IOU_50][:, present], scores[:, present]),
    )


def _xywh(boxes: list[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(boxes).astype(np.float64)
    joined[:, 2:] -= joined[:, :2]
    return joined


def _means(precision: np.ndarray) -> dict[str, float]:
    parts = {"map": precision, "map50": precision[_IOU_50], "map75": precision[_IOU_75]}
    return {name: float(part.mean()) if part.size else 0.0 for name, part in parts.items()}


def _best_threshold(precision: np.ndarray, scores: np.ndarray) -> float | None:
    """From (recall, class) precisions, and the score at which each recall is first reached."""
    recall = np.linspace(0, 1, len(precision))[:, None]
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    candidates = np.arange(0.01, 1, 0.01)
    reached = (scores >= candidates[:, None, None]).sum(1)  # (candidate, class)
    summed = np.take_along_axis(f1, np.maximum(reached - 1, 0), 0).sum(1)
    # Of equally good thresholds the highest, as the curve does not show false finds past its end.
    return round(float(candidates[::-1][summed[::-1].argmax()]), 2) if summed.any() else None
