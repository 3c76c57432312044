"""A classifier's confusions, its worst images, and labels that look wrong."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import ImageOps

from lightning_plants.core.samples import Sample, evenly
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Gallery, Item, Table, Text
from lightning_plants.reports.pictures import photo
from lightning_plants.reports.subject import Subject

_SHOWN, _CELL = 12, 256


def errors(subject: Subject) -> Iterator[Block]:
    evaluation, names = subject.scored, subject.model.class_names
    pairs: Counter[Any] = Counter(
        (s.label, r.labels[0]) for s, r in zip(evaluation.samples, evaluation.results, strict=True)
    )
    yield from plots.confusion(
        pairs, names, "images", f"of the {subject.split_of(evaluation)} split"
    )

    def item(sample: Sample, ranking: Any) -> Item:
        assert sample.label is not None
        title = f"{names[ranking.labels[0]]} {ranking.scores[0]:.2f}"
        truth = f"labelled {names[sample.label]}; " if sample.label != ranking.labels[0] else ""
        picture = ImageOps.pad(photo(sample, _CELL), (_CELL, _CELL), color="#f1f4f2")
        return Item({title: picture}, truth + sample.name)

    evaluation, split = subject.inspected, subject.split_of(subject.inspected)
    ranked = list(zip(evaluation.samples, evaluation.results, strict=True))
    correct = [(s, r) for s, r in ranked if s.label == r.labels[0]]
    wrong = sorted(
        ((s, r) for s, r in ranked if s.label != r.labels[0]), key=lambda x: -x[1].scores[0]
    )
    caption = f"The surest of the {len(wrong)} mistakes among the {split} images."
    yield Gallery("worst", caption, [item(*pair) for pair in wrong[:_SHOWN]], 6)

    usual = np.median([ranking.scores[0] for _, ranking in correct] or 1)
    rows = [
        (s.name, names[s.label], names[r.labels[0]], r.scores[0])
        for s, r in wrong
        if r.scores[0] >= usual
    ]
    caption = (
        "Labels that may be wrong: the model is surer of these mistakes than of most right answers."
    )
    yield Table("suspect_labels", caption, ("image", "labelled", "predicted", "score"), rows)
    if not rows:
        yield Text(f"No {split} label looks wrong: the model is sure of none of its mistakes.")
    caption = f"Right answers, at even steps through the {split} images."
    yield Gallery("right", caption, [item(*pair) for pair in evenly(correct, _SHOWN // 2)], 6)
