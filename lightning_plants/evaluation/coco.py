"""COCO's evaluation by hotcoco, in each photo's own pixels and with no cap on objects."""

from collections.abc import Iterator, Sequence
from typing import Any

import hotcoco
import numpy as np

from lightning_plants.core.images import Size
from lightning_plants.core.ops.masks import mask_patch
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.datamodules.shapes import box_outline, draw_shape, encode_runs, patch_runs

IOUS, IOU_50, IOU_75 = 10, 0, 5  # COCO's thresholds 0.5, 0.55, ... 0.95, and two places among them
RECALLS = np.linspace(0, 1, 101)
ANY_AREA = 1e12


def evaluated(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    class_names: Sequence[str],
    by_mask: bool = False,
    bands: Sequence[tuple[float, float]] = ((0, ANY_AREA),),
) -> Any:
    """Run COCO's evaluator on CPU detections, and return it. Images count from 0."""
    objects = [np.column_stack([s.boxes, s.labels, np.zeros(len(s.labels))]) for s in samples]
    for index, sample in enumerate(samples):
        if sample.crowds is not None:
            flagged = np.column_stack([sample.crowds, np.ones(len(sample.crowds))])
            objects[index] = np.concatenate([objects[index], flagged])
    labels, is_crowd = np.concatenate(objects)[:, 4:].astype(np.int64).T
    boxes = _xywh([rows[:, :4] for rows in objects])
    truth = hotcoco.COCO.from_arrays(
        images=[{"id": i, "width": s.size[0], "height": s.size[1]} for i, s in enumerate(samples)],
        categories=[{"id": i, "name": name} for i, name in enumerate(class_names)],
        image_ids=np.repeat(range(len(samples)), list(map(len, objects))),
        category_ids=labels.copy(),
        boxes=boxes,
        iscrowd=is_crowd.copy(),
        area=boxes[:, 2] * boxes[:, 3],
        segmentation=[s for sample in samples for s in _gt_shapes(sample)] if by_mask else None,
    )
    rows = np.column_stack(
        [
            np.repeat(range(len(samples)), [len(pred) for pred in detections]),
            _xywh([pred.boxes.numpy() for pred in detections]),
            np.concatenate([pred.scores.numpy() for pred in detections]),
            np.concatenate([pred.labels.numpy() for pred in detections]),
        ]
    )
    results: Any = rows
    if by_mask and len(rows):
        shapes = (
            runs for pair in zip(samples, detections, strict=True) for runs in _pred_shapes(*pair)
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
    evaluator.params.maxDets = [max(1, *map(len, detections))]
    evaluator.params.areaRng = [list(band) for band in bands]
    evaluator.params.areaRngLbl = list(map(str, range(len(bands))))
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator


def _gt_shapes(sample: Sample) -> list[Any]:
    """A sample's segmentations, as a COCO file holds them. A crowd is its box."""
    crowds = [] if sample.crowds is None else [[box_outline(row[:4])] for row in sample.crowds]
    return [
        _runs_of_size(shape, sample.size)
        if isinstance(shape, dict)
        else [o.ravel().tolist() for o in shape]
        for shape in (*(sample.shapes or ()), *crowds)
    ]


def _runs_of_size(runs: dict[str, Any], size: Size) -> dict[str, Any]:
    """Scale a mask to its photo, if it was drawn on a resized copy."""
    return runs if tuple(runs["size"]) == size[::-1] else encode_runs(draw_shape(runs, size, size))


def _pred_shapes(sample: Sample, detections: Detections) -> Iterator[dict[str, Any]]:
    assert detections.masks is not None
    for mask, box in zip(detections.masks.numpy(), detections.boxes.numpy(), strict=True):
        yield patch_runs(*mask_patch(mask, box), sample.size)


def _xywh(boxes: list[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(boxes).astype(np.float64)
    joined[:, 2:] -= joined[:, :2]
    return joined
