"""A regressor's agreement with the labels, and its worst photos."""

from collections.abc import Iterator

import numpy as np

from lightning_plants.reports import plots
from lightning_plants.reports.agreement import Agreement, draw_agreement
from lightning_plants.reports.blocks import Block, Gallery, Item, Plot, Table, Text
from lightning_plants.reports.pictures import photo
from lightning_plants.reports.subject import Subject
from lightning_plants.tasks.regress.interval import COVERAGE, interval_of

_WORST, _CELL = 8, 360


def agreement(subject: Subject) -> Iterator[Block]:
    """Predictions against labels, and Bland and Altman's plot of their differences."""
    evaluation, name = subject.scored, plots.short(subject.model.class_names[0])
    gt_values, pred_values = evaluation.stats.pairs.T
    (bias, limits, _), split = Agreement.of(gt_values, pred_values), subject.split_of(evaluation)
    yield Table(
        "agreement",
        f"On the {split} images. Bias is predicted less true, and the limits are ±1.96 SD.",
        ("images", "true mean", "predicted mean", "bias", "limits of agreement"),
        [(len(gt_values), float(gt_values.mean()), float(pred_values.mean()), bias, limits)],
    )

    figure, axes = plots.panels(2, 2, 4.2)
    draw_agreement(axes, gt_values, pred_values, name)
    caption = f"The {split} images, with the line of equality, the bias and its limits."
    yield Plot("agreement", caption, figure)

    if subject.model.calibration:
        low, high = np.array([interval_of(x, subject.model.calibration) for x in pred_values]).T
        covered = ((low <= gt_values) & (gt_values <= high)).mean()
        yield Text(
            f"Each prediction comes with a {COVERAGE:.0%} interval, fitted on validation. It holds "
            f"the label of {covered:.0%} of the {split} images, and is {(high - low).mean():.3g} "
            "wide on average. It assumes photos like those of validation."
        )


def errors(subject: Subject) -> Iterator[Block]:
    """The photos whose numbers are furthest off."""
    evaluation = subject.inspected
    gt_values, pred_values = evaluation.stats.pairs.T
    items = []
    for index in np.argsort(-abs(pred_values - gt_values))[:_WORST].tolist():
        sample = evaluation.samples[index]
        title = f"true {gt_values[index]:.4g}, predicted {pred_values[index]:.4g}"
        items.append(Item({title: photo(sample, _CELL)}, sample.name))
    caption = f"The {subject.split_of(evaluation)} images with the largest errors."
    yield Gallery("worst", caption, items, 4)
