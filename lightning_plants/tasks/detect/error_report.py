"""A detector's errors: by kind, by class, the worst images, and labels that look wrong."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lightning_plants.core.images import within
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.datamodules.shapes import instance_map
from lightning_plants.evaluation import mistakes
from lightning_plants.evaluation.mistakes import CORRECT, FALSE, KINDS, LOOSE, WRONG_CLASS, Match
from lightning_plants.inference.drawing import draw_boxes, tinted
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Gallery, Item, Table, Text
from lightning_plants.reports.pictures import SIDE, photo
from lightning_plants.reports.subject import Subject
from lightning_plants.tasks.detect.result import Prediction

_COLOURS = dict(zip(KINDS, ("#5cffb0", "#35d0ff", "#ff4040", "#ff5ecb", "#ffd400"), strict=True))
_WORST, _SUSPECTS, _CROP = 6, 12, 200


class _ImageMatches(NamedTuple):
    sample: Sample
    detections: Detections  # at the threshold
    matches: list[Match]

    def classes(self, match: Match) -> tuple[int, int]:
        """The true and the predicted class of a match; -1 for none."""
        gt_label = int(self.sample.labels[match.gt_index]) if match.gt_index >= 0 else -1
        pred_label = int(self.detections.labels[match.pred_index]) if match.pred_index >= 0 else -1
        return gt_label, pred_label

    @property
    def num_errors(self) -> int:
        return sum(match.kind != CORRECT for match in self.matches)


def _match_images(evaluation: Any) -> list[_ImageMatches]:
    _ = evaluation.stats  # which makes the matches
    coco, images, start = evaluation.metric.matches, [], 0
    for sample, detections in zip(evaluation.samples, evaluation.results, strict=True):
        kept = detections.scores >= evaluation.model.threshold
        rows, start = start + np.flatnonzero(kept.numpy()), start + len(detections)
        gt_indices, ignored = coco.gt_indices[rows], coco.ignored[rows] & 1 > 0
        matches = mistakes.match_objects(sample, detections[kept], gt_indices, ignored)
        images.append(_ImageMatches(sample, detections[kept], matches))
    return images


def errors(subject: Subject) -> Iterator[Block]:
    match_images, names = cache(_match_images), subject.model.class_names
    all_matches = [
        (match.kind, *image.classes(match))
        for image in match_images(subject.scored)
        for match in image.matches
    ]
    kinds = Counter(
        (kind, pred_label if gt_label < 0 else gt_label)
        for kind, gt_label, pred_label in all_matches
    )
    rows = [(names[k], *(kinds[kind, k] for kind in KINDS)) for k in sorted({k for _, k in kinds})]
    totals = ("all classes", *(sum(row[i + 1] for row in rows) for i in range(len(KINDS))))
    about = f"in the {subject.split_of(subject.scored)} images"
    caption = (
        f"Errors by kind {about}, at a score of {subject.model.threshold:g} or more. A loose box "
        "has its object's class, and an IoU of 0.1 to 0.5 with it."
    )
    yield Table("errors", caption, ("", *KINDS), [totals, *rows] if len(rows) > 1 else [totals])

    pairs: Counter[tuple[int, int]] = Counter()
    for kind, gt_label, pred_label in all_matches:
        if kind == LOOSE:  # at IoU 0.5, a miss and a false positive
            pairs.update([(gt_label, -1), (-1, pred_label)])
        else:
            pairs[gt_label, pred_label] += 1
    yield from plots.confusion(pairs, [*names, plots.NOTHING], "objects", f"{about}, at IoU 0.5")

    split, images = subject.split_of(subject.inspected), match_images(subject.inspected)
    worst = sorted(images, key=lambda image: -image.num_errors)[:_WORST]
    is_large = subject.model.preprocessing.tile and max(worst[0].sample.size) > 2 * SIDE
    items = [_compared(image, names, SIDE * (2 if is_large else 1)) for image in worst]
    caption = f"The {split} images with most errors."
    yield Gallery("worst", caption, items, 1 if is_large else 2, _COLOURS)
    yield from _suspects(images, names, split)


def _compared(image: _ImageMatches, names: list[str], side: int) -> Item:
    (sample, detections, matches), pictures = image, {}
    plain, result = photo(sample, side), Prediction.of(detections, names, size=sample.size)
    for title, boxes, field in (
        ("truth", sample.boxes, "gt_index"),
        ("predicted", result.boxes, "pred_index"),
    ):
        picture = plain.copy()
        shown = [match for match in matches if getattr(match, field) >= 0]
        if result.box_masks is not None:
            instances = (
                instance_map(sample, plain.size)
                if field == "gt_index"
                else result.instances(plain.size)
            )
            picture = tinted(plain, instances)
        places = [getattr(match, field) for match in shown]
        colours = [_COLOURS[match.kind] for match in shown]
        draw_boxes(picture, sample.size, boxes[places], colours, width=3 if len(boxes) < 40 else 2)
        pictures[f"{title}: {len(boxes)}"] = picture
    counts = Counter(match.kind for match in matches)
    return Item(pictures, f"{sample.name}: {', '.join(f'{n} {k}' for k, n in counts.items())}")


def _suspects(images: list[_ImageMatches], names: list[str], split: str) -> Iterator[Block]:
    """List the errors that score above the median correct detection, as likely label faults."""
    scored = [
        (float(image.detections.scores[match.pred_index]), image, match)
        for image in images
        for match in image.matches
        if match.pred_index >= 0
    ]
    usual = np.median([score for score, _, match in scored if match.kind == CORRECT] or 1)
    suspects = sorted(
        (x for x in scored if x[2].kind != CORRECT and x[0] >= usual), key=lambda x: -x[0]
    )
    rows, items = [], list[Item]()
    for score, image, match in suspects:
        (gt_label, pred_label) = image.classes(match)
        box = image.detections.boxes[match.pred_index].numpy()
        doubt = {
            FALSE: f"an unlabelled {names[pred_label]}?",
            WRONG_CLASS: f"{names[pred_label]}, not {names[gt_label]}?",
            LOOSE: f"a misplaced {names[gt_label]} box?",
        }[match.kind]
        rows.append((image.sample.name, doubt, score, *box.round().astype(int).tolist()))
        if len(items) < _SUSPECTS:
            caption = f"{doubt} {score:.2f}, {image.sample.name}"
            items.append(Item({"": _close_up(image.sample, box)}, caption))
    if not rows:
        yield Text(f"No {split} label looks wrong: the model is sure of none of its errors.")
    titles = "image", "doubt", "score", "x1", "y1", "x2", "y2"
    yield Table("suspect_labels", "", titles, rows, is_shown=False)
    caption = (
        f"Labels that may be wrong: errors in the {split} images that score above the median right "
        f"find. tables/suspect_labels.csv lists all {len(rows)}."
    )
    legend = {"label": _COLOURS[CORRECT], "prediction": _COLOURS[FALSE]}
    yield Gallery("suspect_labels", caption, items, 6, legend)


def _close_up(sample: Sample, box: np.ndarray) -> Image.Image:
    side = min(3 * float((box[2:] - box[:2]).max()), max(sample.size))
    corner = ((box[:2] + box[2:] - side) / 2).clip(0, np.maximum(np.subtract(sample.size, side), 0))
    image = sample.load(within(round(_CROP * max(sample.size) / side)))
    window: Any = np.r_[corner, corner + side] * image.width / sample.size[0]
    picture, size = image.crop(tuple(window)).resize((_CROP, _CROP)), (round(side), round(side))
    colours = [_COLOURS[FALSE], *[_COLOURS[CORRECT]] * len(sample.boxes)]
    draw_boxes(picture, size, np.vstack([box, sample.boxes]) - np.tile(corner, 2), colours, width=2)
    return picture
