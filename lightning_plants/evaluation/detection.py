"""COCO-style average precision, in each photo's own pixels and with no cap on objects."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import hotcoco
import numpy as np
from torch import Tensor

from lightning_plants.core.images import Size
from lightning_plants.core.losses import divided
from lightning_plants.core.masks import mask_patch, patch_runs
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch, Detections
from lightning_plants.datamodules.shapes import box_outline, draw_shape, encode_runs
from lightning_plants.evaluation.scorer import Scorer, Scores

MIN_SCORE = 0.001  # detections are scored down to this
_IOU_50, _IOU_75 = 0, 5  # places among COCO's thresholds 0.5, 0.55, ... 0.95


class DetectionScorer(Scorer[Detections]):
    monitor = "map"
    choosable: ClassVar[tuple[str, ...]] = ("map", "map50", "map75")
    headline: ClassVar[tuple[str, ...]] = ("map", "map50", "untouched_map", "untouched_map50")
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


class InstanceScorer(DetectionScorer):
    monitor = "mask_map"
    choosable = (*DetectionScorer.choosable, "mask_map", "mask_map50", "mask_map75")
    headline = ("map", "map50", "mask_map", "mask_map50", "untouched_mask_map")

    def score(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Scores:
        boxes = super().score(samples, results)
        masks = score_detections(samples, results, self.model.class_names, by_mask=True)

        def joined(of_boxes: dict[str, float], of_masks: dict[str, float]) -> dict[str, float]:
            return of_boxes | {f"mask_{name}": value for name, value in of_masks.items()}

        per_class = {
            name: joined(own, masks.per_class[name]) for name, own in boxes.per_class.items()
        }
        return Scores(joined(boxes.overall, masks.overall), per_class, boxes.best_threshold)


def score_detections(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    class_names: Sequence[str],
    by_mask: bool = False,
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
        area=np.ones(len(labels)),  # there is one band, for all sizes
        segmentation=[s for sample in samples for s in _true_shapes(sample)] if by_mask else None,
    )
    rows = np.column_stack(
        [
            np.repeat(range(len(samples)), [len(one) for one in found]),
            _xywh([one.boxes.numpy() for one in found]),
            np.concatenate([one.scores.numpy() for one in found]),
            np.concatenate([one.labels.numpy() for one in found]),
        ]
    )
    results: Any = rows
    if by_mask and len(rows):
        shapes = (
            runs for pair in zip(samples, found, strict=True) for runs in _found_shapes(*pair)
        )
        results = [
            {
                "image_id": int(row[0]),
                "category_id": int(row[6]),
                "score": row[5],
                "segmentation": runs,
            }
            for row, runs in zip(rows.tolist(), shapes, strict=True)
        ]
    evaluator = hotcoco.COCOeval(truth, truth.load_res(results), "segm" if by_mask else "bbox")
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


def _true_shapes(sample: Sample) -> list[Any]:
    """As a COCO file holds them. A crowd is its box."""
    crowds = [] if sample.crowds is None else [[box_outline(row[:4])] for row in sample.crowds]
    return [
        _runs_of_size(shape, sample.size)
        if isinstance(shape, dict)
        else [o.ravel().tolist() for o in shape]
        for shape in (*(sample.shapes or ()), *crowds)
    ]


def _runs_of_size(runs: dict[str, Any], size: Size) -> dict[str, Any]:
    """A mask that was drawn on a resized copy of its photo is scaled to the photo."""
    return runs if tuple(runs["size"]) == size[::-1] else encode_runs(draw_shape(runs, size, size))


def _found_shapes(sample: Sample, found: Detections) -> Iterator[dict[str, Any]]:
    assert found.masks is not None
    for mask, box in zip(found.masks.numpy(), found.boxes.numpy(), strict=True):
        yield patch_runs(*mask_patch(mask, box), sample.size)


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
