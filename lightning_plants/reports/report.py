"""`report.html`: which sections each task has."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from lightning_plants.reports import (
    class_errors,
    data_section,
    methods,
    object_errors,
    object_scores,
    pixel_errors,
    score_section,
)
from lightning_plants.reports.blocks import Block, Plot
from lightning_plants.reports.curves import curves
from lightning_plants.reports.page import write_page
from lightning_plants.reports.subject import Subject

Makers = dict[str, list[Callable[[Subject], Iterator[Block]]]]

_OBJECTS: Makers = {
    "Classes": [score_section.by_class, object_scores.precision_and_size],
    "Counting": [object_scores.counting],
    "Errors": [object_errors.errors],
}
_OF_TASK: dict[str, Makers] = {
    "detect": _OBJECTS,
    "segment": _OBJECTS,
    "classify": {"Classes": [score_section.by_class], "Errors": [class_errors.errors]},
    "semantic": {"Classes": [score_section.by_class], "Errors": [pixel_errors.errors]},
    "pretrain": {"Reconstructions": [pixel_errors.reconstructions]},
}


def _training(subject: Subject) -> Iterator[Block]:
    if subject.training and subject.training.rows:
        caption = (
            "Training losses are of augmented images; validation uses the averaged weights. "
            "The dotted line is the saved epoch."
        )
        yield Plot("training", caption, curves(subject.training.rows, subject.training.best_epoch))


def write_report(path: Path, subject: Subject) -> list[Path]:
    """Returns the files of its plots, which show no photos."""
    data = data_section
    makers: Makers = {
        "Scores": [score_section.headline],
        "Data": [data.counts, data.sizes, data.leaks, data.preprocessing],
        "Training": [_training],
        **_OF_TASK[subject.model.task],
        "Size and speed": [methods.size_and_speed],
        "Methods": [methods.methods],
    }
    sections = {title: [partial(make, subject) for make in own] for title, own in makers.items()}
    return write_page(path, subject.name, sections, subject.model.class_names)
