"""`report.html`: the sections that every task has, around the task's own."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_plants.reports import data_section, methods, score_section
from lightning_plants.reports.blocks import Block, Plot
from lightning_plants.reports.curves import curves
from lightning_plants.reports.page import write_page
from lightning_plants.reports.subject import Subject

if TYPE_CHECKING:
    from lightning_plants.core.task import ReportSections


def _training(subject: Subject) -> Iterator[Block]:
    if subject.training and subject.training.rows:
        caption = (
            "Training losses are of augmented images; validation uses the averaged weights. "
            "The dotted line is the saved epoch."
        )
        yield Plot(
            "training",
            caption,
            curves(subject.training.rows, subject.training.best_epoch, subject.task),
        )


def write_report(path: Path, subject: Subject) -> list[Path]:
    """Write the page, and return the files of its plots, which show no photos."""
    data = data_section
    makers: ReportSections = {
        "Scores": [score_section.headline],
        "Data": [data.counts, data.sizes, data.leaks, data.preprocessing],
        "Training": [_training],
        **subject.task.report_sections(),
        "Size and speed": [methods.size_and_speed],
        "Methods": [methods.methods],
    }
    sections = {
        title: [partial(make, subject) for make in of_section]
        for title, of_section in makers.items()
    }
    return write_page(path, subject.name, sections, subject.model.class_names)
