"""COCO-style average precision, in each photo's own pixels and with no cap on objects."""

from collections.abc import Iterator, Sequence
from typing import Any

import hotcoco
import numpy as np
from torch import Tensor

from lightning_plants.core.losses import divided
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch, Detections
from lightning_plants.evaluation.scorer import Scorer, Scores

MIN_SCORE = 0.001  # detections are scored down to this
_IOU_50, _IOU_75 = 0, 5  # places among COCO's thresholds 0.5, 0.55, ... 0.95


class DetectionScorer(Scorer[Detections]):
    monitor = "map"
    choosable = ("map", "map50", "map75")
    headline = ("map", "map50", "untouched_map", "untouched_map50")
    method = "Scores are COCO's average precision, in each photo's own pixels."
    columns = ("class", "score", "x1", "y1", "x2", "y2")

    def judge(
        self, batch: Batch, samples: Sequence[Sample]
    ) -> tuple[dict[str, Tensor], list[Detections]]:
        features, head = self.model.encoder(batch.images), self.model.head
        found = head.predict(features, MIN_SCORE)
        restored = map(self.model.preprocessing.restore, found, (s.size for s in samples))
        return divided(head.loss(features, batch.targets)), list(restored)

    def score(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Scores:
        return score_detections(samples, results, self.model.class_names)

    def rows(self, sample: Sample, result: Detections) -> Iterator[Sequence[object]]:
        """The objects that reach the model's threshold; one empty line if there is none."""
        kept = result[result.scores >= self.model.threshold]
        for box, score, label in zip(
            kept.boxes.tolist(), kept.scores.tolist(), kept.labels.tolist(), strict=True
        ):
            yield self.model.class_names[label], round(score, 5), *(round(x, 2) for x in box)
        if not len(kept):
            yield [""] * len(self.columns)


def score_detections(
    samples: Sequence[Sample], found: Sequence[Detections], class_names: Sequence[str]
) -> Scores:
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
    return Scores(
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
