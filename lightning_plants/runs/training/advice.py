"""What to tell the user of a run that learnt little: the likely causes, and what to try."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.loading.windows import object_sides

_FEW_EXAMPLES = 20  # training images of a class
_SMALL = 12  # px of the model's input, for the median object's side
_STILL_GAINING = 0.05  # of the last score, over the last quarter of the epochs

Rows = Sequence[Mapping[str, float]]


def advice(
    model: Any,
    scores: Mapping[str, float],
    rows: Rows,
    train: Sequence[Sample],
    is_pretrained: bool,
) -> list[str]:
    """Lines for a model whose validation `scores` are poor; none for any other."""
    name, limit = model.task.poor_below or ("", 0)
    if scores.get(name, limit) >= limit:
        return []
    causes = list(
        _causes(model, [row[key] for row in rows if (key := f"val/{name}") in row], train)
    )
    if not is_pretrained:
        causes.append("It started from random weights, which need far more images than others.")
    causes.append("The labels may be loose or incomplete: the report shows the worst images.")
    title = model.task.scores[name].title
    heading = f"This model has learnt little: its validation {title} is {scores[name]:.2f}."
    return [heading, *(f"  {cause}" for cause in causes)]


def _causes(model: Any, history: Sequence[float], train: Sequence[Sample]) -> Iterator[str]:
    labels, preprocessing = model.task.labels, model.preprocessing
    images = Counter(label for sample in train for label in sample.classes)
    names = list(enumerate(model.class_names))[labels.has_background :] if images else []
    if rare := [f"{name} ({images[k]})" for k, name in names if images[k] < _FEW_EXAMPLES]:
        yield (
            f"Few training images show {comma_list(rare, 8)}. Label {_FEW_EXAMPLES} or more for "
            "each class, or merge classes."
        )
    earlier = history[max(0, len(history) - 1 - max(1, len(history) // 4))] if history else 0
    if len(history) < 3 or history[-1] - earlier > _STILL_GAINING * abs(history[-1]):
        yield "It was still improving when it ended. Raise --trainer.max_epochs."
    if labels.has_objects and len(sides := object_sides(train, preprocessing.tile)):
        side = float(np.median(sides)) * preprocessing.image_size
        if side < _SMALL:
            yield (
                f"The median object is {side:.0f} px across at the model's size. Raise "
                "--data.image_size, or cut large photos up with --data.tile."
            )
