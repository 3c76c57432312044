"""A detector's precision-recall curves, AP by size, and counts."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from lightning_plants.core.samples import evenly
from lightning_plants.core.structures import Detections
from lightning_plants.evaluation.coco import ANY_AREA, IOU_50, RECALLS, evaluated
from lightning_plants.evaluation.counting import Counts
from lightning_plants.evaluation.detection import Curves
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Plot, Table
from lightning_plants.reports.subject import Subject

COCO_LIMITS = 32**2, 96**2
_NAMED_CURVES = 8


def precision_and_size(subject: Subject) -> Iterator[Block]:
    evaluation = subject.scored
    names = subject.model.class_names
    split = subject.split_of(subject.scored)
    samples, detections = evaluation.samples, evaluation.results
    if subject.area_limits:  # which are in the model's pixels; scaling changes no IoU
        preprocessing = subject.model.preprocessing
        scales = [
            preprocessing.scale(tuple(np.minimum(s.size, preprocessing.tile or s.size)))
            for s in samples
        ]
        samples = [
            replace(s, boxes=s.boxes * k, crowds=None if s.crowds is None else s.crowds * [*k, 1])
            for s, k in zip(samples, scales, strict=True)
        ]
        detections = [
            Detections(pred.boxes * torch.from_numpy(k), pred.scores, pred.labels)
            for pred, k in zip(detections, scales, strict=True)
        ]
    bands = list(itertools.pairwise((0, *(subject.area_limits or COCO_LIMITS), ANY_AREA)))
    evaluator = evaluated(samples, detections, names, bands=[(0, ANY_AREA), *bands])
    yield from _curves(Curves.of(evaluator), names, split)

    boxes = np.concatenate([sample.boxes for sample in samples])
    areas, rows = (boxes[:, 2:] - boxes[:, :2]).prod(1), []
    for place, (title, (low, high)) in enumerate(
        zip(("small", "medium", "large"), bands, strict=True)
    ):
        scores = Curves.of(evaluator, place + 1).means(names).overall
        count = int(((areas >= low) & (areas <= high)).sum())
        span = f"{low:,.0f} to {high:,.0f}" if high < ANY_AREA else f"over {low:,.0f}"
        rows.append((title, span, count, *(x if count else None for x in scores.values())))
    frame = "the model's input" if subject.area_limits else "the photos (COCO's bands)"
    caption = f"AP by the box's area in {frame}, on the {split} images."
    yield Table("ap_by_size", caption, ("size", "area, px²", "objects", "AP", "AP50", "AP75"), rows)


def _curves(curves: Curves, names: list[str], split: str) -> Iterator[Block]:
    (figure, (by_recall, by_score)), handles = plots.panels(2, 2, 3.6), {}
    precision, labels = curves.precision[IOU_50], [names[label] for label in curves.labels]
    is_named = len(labels) <= _NAMED_CURVES
    for place in evenly(range(len(labels)), 100):
        look = {"color": plots.SERIES[place]} if is_named else {"color": "0.8", "linewidth": 0.6}
        curve, reached = precision[:, place], precision[:, place] > 0
        (line,) = by_recall.plot(RECALLS, curve, linestyle="-", **look)
        f1 = 2 * curve[reached] * RECALLS[reached] / (curve + RECALLS)[reached]
        by_score.plot(curves.scores[reached, place], f1, linestyle="-", **look)
        handles[
            f"{plots.short(labels[place])} (AP50 {curve.mean():.3f})" if is_named else "a class"
        ] = line
    if len(labels) > 1:
        mean = by_recall.plot(RECALLS, precision.mean(1), "--", color="black")
        handles[f"mean (AP50 {precision.mean():.3f})"] = mean[0]
    by_recall.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    by_score.set(xlabel="score threshold", ylabel="F1", xlim=(0, 1), ylim=(0, 1.02))
    plots.legend(figure, handles)
    caption = f"Interpolated precision against recall, and F1, at IoU 0.5 on the {split} images."
    yield Plot("precision_recall", caption, figure)
    rows = np.column_stack([RECALLS, precision]).round(5).tolist()
    yield Table("precision_recall", "", ("recall", *labels), rows, is_shown=False)


def _agreement(num_gt: np.ndarray, num_pred: np.ndarray) -> tuple[float, float, float | None]:
    """MAE, bias, and R² about the line of equality."""
    excess = num_pred - num_gt
    explained = float(1 - (excess**2).mean() / num_gt.var()) if num_gt.var() else None
    return float(abs(excess).mean()), float(excess.mean()), explained


def counting(subject: Subject) -> Iterator[Block]:
    evaluation, names = subject.scored, subject.model.class_names
    num_gt, num_pred, known = Counts.of(
        evaluation.samples, evaluation.results, len(names), subject.model.threshold
    )
    if not known.any():
        return
    pairs = {"all classes": (num_gt[known].sum(1), num_pred[known].sum(1))}
    for label in np.flatnonzero(num_gt.any(0)).tolist() if len(names) > 1 else ():
        pairs[f"class {names[label]}"] = num_gt[known, label], num_pred[known, label]
    rows = [(k, int(a.sum()), int(b.sum()), *_agreement(a, b)) for k, (a, b) in pairs.items()]
    about = (
        f"{subject.split_of(evaluation)} images, at a score of {subject.model.threshold:g} or more"
    )
    caption = f"Objects an image in the {about}. Bias is predicted less true. R² is about the line"
    titles = "", "true", "predicted", "MAE", "bias", "R²"
    yield Table("counting", f"{caption} of equality, so a bias lowers it.", titles, rows)

    totals = [counts.tolist() for counts in pairs["all classes"]]
    points, (figure, (axes,)) = Counter(zip(*totals, strict=True)), plots.panels(1, 2, 4.4)
    images, reach = np.array(list(points.values())), 1.06 * max(1, *map(max, totals))
    axes.axline((0, 0), slope=1, color="0.6", linewidth=1)
    sizes = 22 * images * min(1, 14 / images.max()) + 4
    axes.scatter(*zip(*points, strict=True), s=sizes, alpha=0.6, linewidths=0, clip_on=False)
    error, bias, explained = rows[0][3:]
    title = f"MAE {error:.2f}, bias {bias:+.2f}" + (
        "" if explained is None else f", R² {explained:.2f}"
    )
    axes.set(title=title, xlabel="true count", ylabel="predicted count", aspect="equal")
    axes.set(xlim=(0, reach), ylim=(0, reach))
    axes.locator_params(integer=True)
    yield Plot("counting", "Each image's count. A larger dot stands for more images.", figure)
    images_known = (s.name for s in itertools.compress(evaluation.samples, known))
    rows = list(zip(images_known, *totals, strict=True))
    yield Table("counts_by_image", "", ("image", "true", "predicted"), rows, is_shown=False)
