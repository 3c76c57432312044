"""Matching a data set's classes and pixel values to a trained model's. It needs no torch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.labels import IMAGE_VALUE, LabelKind
from lightning_plants.core.samples import IGNORE, Dataset, Sample
from lightning_plants.core.task import labels_of
from lightning_plants.core.value_range import ValueRange, range_for_model

RANGE_NOTE = "Images of more than 8 bits are read in one range, which --data.value_range sets"


def match_range(dataset: Dataset, trained: ValueRange | None) -> None:
    """Read a data set's deep images in a model's range, unless they are of another depth."""
    if dataset.span:  # and so the user has set no range
        chosen, note = range_for_model(trained, dataset.span, "--data.value_range")
        if chosen != dataset.span.value_range or note:
            dataset.notes.pop(RANGE_NOTE, None)
        if note:
            dataset.notes[note] = [dataset.root.name]
        dataset.set_value_range(chosen)


def class_table(
    data_names: Sequence[str], model_names: Sequence[str], labels: LabelKind
) -> np.ndarray:
    """The model's label for each of the data's; -1 for a class that the model does not know.

    Classes are matched by name. YOLO files and masks may number their classes without naming them,
    so there 0, 1, 2 and so on are matched by position to names that are not numbers.
    """

    def is_unnamed(names: Sequence[str], others: Sequence[str]) -> bool:
        is_range = list(names) == list(map(str, range(len(names))))
        return is_range and not any(map(str.isdecimal, others))

    by_position = is_unnamed(data_names, model_names) or is_unnamed(model_names, data_names)
    known = (
        data_names[: len(model_names)] if by_position and not labels.is_whole_image else model_names
    )
    label_of = {name: label for label, name in enumerate(known)}
    return np.array([label_of.get(name, -1) for name in data_names], np.int64)


def require_known(unknown: Sequence[str], model_names: Sequence[str], holder: object) -> None:
    """Refuse data that has labels of these `unknown` classes."""
    require(
        not unknown,
        f"{holder} has the classes {comma_list(unknown)}, but the model knows only "
        f"{comma_list(model_names)}. Rename them in the data, or train on it.",
    )


def match_classes(
    samples: Sequence[Sample], dataset: Dataset, model_names: Sequence[str]
) -> list[Sample]:
    """Some samples of a data set, with their labels in the model's order. They are not changed."""
    data_names, labels = dataset.class_names, labels_of(dataset)
    if not model_names or list(model_names) == data_names:
        return list(samples)
    if labels == IMAGE_VALUE:
        require(
            data_names[0].casefold() == model_names[0].casefold(),
            f"{dataset.root} has the column '{data_names[0]}', but the model predicts "
            f"'{model_names[0]}'. Give the column that title, or name it with --data.class_column.",
        )
        return list(samples)
    table = class_table(data_names, model_names, labels)
    used = sorted({label for sample in samples for label in sample.classes})
    require_known([data_names[k] for k in used if table[k] < 0], model_names, dataset.root)
    return [_relabelled(sample, table) for sample in samples]


def _relabelled(sample: Sample, table: np.ndarray) -> Sample:
    copy = replace(sample, labels=table[sample.labels])
    if sample.label is not None:
        copy.label = int(table[sample.label])
    if sample.mask is not None:
        classes = {
            value: label if label == IGNORE else int(table[label])
            for value, label in sample.mask.classes.items()
        }
        copy.mask = sample.mask._replace(classes={k: v for k, v in classes.items() if v >= 0})
    if sample.crowds is not None:
        crowds = sample.crowds.copy()
        crowds[:, 4] = table[crowds[:, 4].astype(int)]
        copy.crowds = crowds[crowds[:, 4] >= 0]
    return copy
