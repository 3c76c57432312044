"""A counter's worst images."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lightning_plants.core.points import centres_of
from lightning_plants.inference.drawing import draw_points
from lightning_plants.reports.blocks import Block, Gallery, Item
from lightning_plants.reports.pictures import photo
from lightning_plants.reports.subject import Subject
from lightning_plants.tasks.count.metric import matched

_COLOURS = {"correct": "#5cffb0", "missed": "#35d0ff", "false": "#ff4040"}
_WORST = 6


def errors(subject: Subject) -> Iterator[Block]:
    evaluation: Any = subject.inspected
    radius, images = evaluation.metric.radius(evaluation.samples), []
    for sample, found in zip(evaluation.samples, evaluation.results, strict=True):
        found = found[found.scores >= subject.model.threshold]
        gt_of, points = matched(sample, found, radius), centres_of(found.boxes.numpy())
        missed = np.delete(centres_of(sample.boxes), gt_of[gt_of >= 0], 0)
        images.append((sample, (points[gt_of >= 0], missed, points[gt_of < 0])))
    images.sort(key=lambda image: -sum(map(len, image[1][1:])))
    items = []
    for sample, kinds in images[:_WORST]:
        picture, counts = photo(sample), []
        for (kind, colour), points in zip(_COLOURS.items(), kinds, strict=True):
            draw_points(picture, sample.size, points, [colour] * len(points))
            counts.append(f"{len(points)} {kind}")
        items.append(Item({", ".join(counts): picture}, sample.name))
    caption = (
        f"The {subject.split_of(evaluation)} images with the most errors, within {radius:g} px."
    )
    yield Gallery("worst", caption, items, 2, _COLOURS)
