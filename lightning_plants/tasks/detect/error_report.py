"""A detector's errors: by kind, by class, the worst images, and labels that look wrong."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lightning_plants.core.images import load_image, within
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.datamodules.shapes import instance_map
from lightning_plants.evaluation import mistakes
from lightning_plants.evaluation.mistakes import FALSE, KINDS, LOOSE, RIGHT, WRONG_CLASS, Outcome
from lightning_plants.inference.drawing import draw_boxes, tinted
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Gallery, Item, Table, Text
from lightning_plants.reports.pictures import SIDE, photo
from lightning_plants.reports.subject import Subject
from lightning_plants.tasks.detect.result import Prediction

_COLOURS = dict(zip(KINDS, ("#5cffb0", "#35d0ff", "#ff4040", "#ff5ecb", "#ffd400"), strict=True))
_WORST, _SUSPECTS, _CROP = 6, 12, 200


class _Judged(NamedTuple):
    sample: Sample
    found: Detections  # at the threshold
    outcomes: list[Outcome]

    def classes(self, outcome: Outcome) -> tuple[int, int]:
        """True and predicted; -1 for none."""
        true = int(self.sample.labels[outcome.truth]) if outcome.truth >= 0 else -1
        return true, int(self.found.labels[outcome.found]) if outcome.found >= 0 else -1


def _judge(evaluation: Any) -> list[_Judged]:
    _ = evaluation.stats  # which makes the matches
    matches, judged, start = evaluation.metric.matches, [], 0
    for sample, found in zip(evaluation.samples, evaluation.results, strict=True):
        kept = found.scores >= evaluation.model.threshold
        rows, start = start + np.flatnonzero(kept.numpy()), start + len(found)
        told = matches.owners[rows], matches.ignored[rows] & 1 > 0
        judged.append(_Judged(sample, found[kept], mistakes.outcomes(sample, found[kept], *told)))
    return judged


def errors(subject: Subject) -> Iterator[Block]:
    judge, names = cache(_judge), subject.model.class_names
    every = [(o.kind, *one.classes(o)) for one in judge(subject.scored) for o in one.outcomes]
    kinds = Counter((kind, said if true < 0 else true) for kind, true, said in every)
    rows = [(names[k], *(kinds[kind, k] for kind in KINDS)) for k in sorted({k for _, k in kinds})]
    totals = ("all classes", *(sum(row[i + 1] for row in rows) for i in range(len(KINDS))))
    about = f"in the {subject.split_of(subject.scored)} images"
    caption = (
        f"Errors by kind {about}, at a score of {subject.model.threshold:g} or more. A loose box "
        "has its object's class, and an IoU of 0.1 to 0.5 with it."
    )
    yield Table("errors", caption, ("", *KINDS), [totals, *rows * (len(rows) > 1)])

    pairs: Counter[tuple[int, int]] = Counter()
    for kind, true, said in every:
        for pair in [(true, -1), (-1, said)] if kind == LOOSE else [(true, said)]:
            pairs[pair] += 1
    yield from plots.confusion(pairs, [*names, "(nothing)"], "objects", f"{about}, at IoU 0.5")

    split, judged = subject.split_of(subject.inspected), judge(subject.inspected)
    worst = sorted(judged, key=lambda one: -sum(o.kind != RIGHT for o in one.outcomes))[:_WORST]
    is_large = subject.model.preprocessing.tile and max(worst[0].sample.size) > 2 * SIDE
    items = [_compared(one, names, SIDE * (2 if is_large else 1)) for one in worst]
    caption = f"The {split} images with most errors."
    yield Gallery("worst", caption, items, 1 if is_large else 2, _COLOURS)
    yield from _suspects(judged, names, split)


def _compared(judged: _Judged, names: list[str], side: int) -> Item:
    (sample, found, outcomes), pictures = judged, {}
    plain, result = photo(sample, side), Prediction.of(found, names, size=sample.size)
    for title, boxes, field in (
        ("truth", sample.boxes, "truth"),
        ("predicted", result.boxes, "found"),
    ):
        picture, own = (
            plain.copy(),
            [outcome for outcome in outcomes if getattr(outcome, field) >= 0],
        )
        if result.box_masks is not None:
            owners = (
                instance_map(sample, plain.size)
                if field == "truth"
                else result.instances(plain.size)
            )
            picture = tinted(plain, owners)
        places, colours = [getattr(o, field) for o in own], [_COLOURS[o.kind] for o in own]
        draw_boxes(picture, sample.size, boxes[places], colours, width=2 + (len(boxes) < 40))
        pictures[f"{title}: {len(boxes)}"] = picture
    counts = Counter(outcome.kind for outcome in outcomes)
    return Item(pictures, f"{sample.name}: {', '.join(f'{n} {k}' for k, n in counts.items())}")


def _suspects(judged: list[_Judged], names: list[str], split: str) -> Iterator[Block]:
    """Errors that the model is as sure of as of most of its right finds."""
    scored = [
        (float(one.found.scores[o.found]), one, o)
        for one in judged
        for o in one.outcomes
        if o.found >= 0
    ]
    usual = np.median([score for score, _, o in scored if o.kind == RIGHT] or 1)
    suspects = sorted(
        (x for x in scored if x[2].kind != RIGHT and x[0] >= usual), key=lambda x: -x[0]
    )
    rows, items = [], list[Item]()
    for score, one, outcome in suspects:
        (true, said), box = one.classes(outcome), one.found.boxes[outcome.found].numpy()
        doubt = {
            FALSE: f"an unlabelled {names[said]}?",
            WRONG_CLASS: f"{names[said]}, not {names[true]}?",
            LOOSE: f"a misplaced {names[true]} box?",
        }[outcome.kind]
        rows.append((one.sample.name, doubt, score, *box.round().astype(int).tolist()))
        if len(items) < _SUSPECTS:
            caption = f"{doubt} {score:.2f}, {one.sample.name}"
            items.append(Item({"": _close_up(one.sample, box)}, caption))
    if not rows:
        yield Text(f"No {split} label looks wrong: the model is sure of none of its errors.")
    titles = "image", "doubt", "score", "x1", "y1", "x2", "y2"
    yield Table("suspect_labels", "", titles, rows, is_shown=False)
    caption = (
        f"Labels that may be wrong: errors in the {split} images that score above the median right "
        f"find. tables/suspect_labels.csv lists all {len(rows)}."
    )
    legend = {"label": _COLOURS[RIGHT], "prediction": _COLOURS[FALSE]}
    yield Gallery("suspect_labels", caption, items, 6, legend)


def _close_up(sample: Sample, box: np.ndarray) -> Image.Image:
    side = min(3 * float((box[2:] - box[:2]).max()), max(sample.size))
    corner = ((box[:2] + box[2:] - side) / 2).clip(0, np.maximum(np.subtract(sample.size, side), 0))
    image = load_image(sample.source(), within(round(_CROP * max(sample.size) / side)))[0]
    window: Any = np.r_[corner, corner + side] * image.width / sample.size[0]
    picture, size = image.crop(tuple(window)).resize((_CROP, _CROP)), (round(side), round(side))
    colours = [_COLOURS[FALSE], *[_COLOURS[RIGHT]] * len(sample.boxes)]
    draw_boxes(picture, size, np.vstack([box, sample.boxes]) - np.tile(corner, 2), colours, width=2)
    return picture
