"""The scores: overall with their intervals, and by class."""

from collections.abc import Iterator

import numpy as np

from lightning_plants.evaluation.intervals import class_intervals, why_none
from lightning_plants.evaluation.scores import summed
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Card, Cards, Plot, Table, Text
from lightning_plants.reports.subject import SPLIT_NAMES, Subject


def headline(subject: Subject) -> Iterator[Block]:
    if subject.is_synthetic:
        yield Text("This is the synthetic sample. Its scores say nothing about real plants.", True)
    rows = []
    for split, evaluation in reversed(list(subject.evaluations.items())):
        metrics, objects = evaluation.overall(), sum(len(s.labels) for s in evaluation.samples)
        about = f"{len(evaluation.samples):,} images"
        if subject.task.labels.has_objects:
            about += f" with {objects:,} objects"
        if evaluation.groups < len(evaluation.samples):
            about += f", in {evaluation.groups:,} groups of related images"
        if subject.training:
            unused = ", which had no part in training or in choosing the model"
            about += unused if split == "test" else ", on which the saved model was chosen"
        parts = {"": (SPLIT_NAMES[split].capitalize(), f"{about}.")}
        if (left := metrics.get("untouched_images")) is not None:
            related = f"{len(evaluation.samples) - left:,} of them are related to training images"
            parts[""] = parts[""][0], f"{about}. {related}, which can flatter the scores."
            parts["untouched_"] = "Untouched groups only", f"the other {left:,} images."
        for prefix, (title, about) in parts.items():
            names = {
                prefix + k: v
                for k, v in subject.task.titles(metrics).items()
                if prefix + k in metrics and subject.task.is_telling(k, subject.model.class_names)
            }
            cards = [Card(v, metrics[k], evaluation.intervals.get(k)) for k, v in names.items()]
            yield Cards(title, about, cards)
            rows += [
                (split, k, metrics[k], *evaluation.intervals.get(k, (None, None))) for k in names
            ]
        if not evaluation.intervals:
            yield Text(why_none(evaluation.groups).replace("`", ""), is_warning=True)
    if subject.training and "test" not in subject.evaluations:
        yield Text(
            "There is no test split. The model was chosen on these same images, so its scores are "
            "optimistic.",
            is_warning=True,
        )
    method = subject.task.method
    if any(evaluation.intervals for evaluation in subject.evaluations.values()):
        method = (
            f"Under each score is its 95% interval: the range due to the choice of images. {method}"
        )
    yield Text(method)
    yield Table("scores", "", ("split", "score", "value", "low", "high"), rows, is_shown=False)


def by_class(subject: Subject) -> Iterator[Block]:
    names, labels = subject.model.class_names, subject.task.labels
    unit = "objects" if labels.has_objects else "pixels" if labels.has_background else "images"
    for split, evaluation in reversed(list(subject.evaluations.items())):
        scores, stats = evaluation.scores.per_class, evaluation.stats
        titles = subject.task.titles(next(iter(scores.values()), {}))
        titles = {key: title.replace("mIoU", "IoU") for key, title in titles.items()}
        num_gt = summed(stats.tallies, stats.tallies[:, 1], len(names))[1].astype(int).tolist()
        columns = {"class": names, unit: num_gt}
        columns |= {v: [scores.get(name, {}).get(k) for name in names] for k, v in titles.items()}
        main = next(iter(subject.task.class_scores), None)
        is_counted = main in (*stats.ratios, "map50") and len(names) <= plots.MOST_NAMED
        if main and is_counted and any(bounds := class_intervals(stats, main)):
            columns[f"{titles[main]}, 95% interval"] = bounds
        if stats.ranked:
            areas = stats.all_point_ap50().tolist()
            columns["AP50, all points"] = [None if np.isnan(area) else area for area in areas]
        rows = list(zip(*columns.values(), strict=True))
        caption = f"On the {SPLIT_NAMES[split]} images."
        if len(scores) < len(names):
            caption += " A dash marks a class that they lack."
        if len(names) > plots.MOST_NAMED:
            rows.sort(key=lambda row: (row[2] is None, row[2]))
            caption += " The weakest classes come first."
        is_main = evaluation is subject.scored
        yield Table(f"classes_{split}", caption, list(columns), rows, is_main or len(names) < 9)
        if is_main and len(names) > 1 and scores:
            series = {titles[name]: columns[titles[name]] for name in subject.task.class_scores}
            figure = plots.bars(names, series, "score")
            figure.axes[0].set(**{"ylim" if len(names) > plots.MOST_NAMED else "xlim": (0, 1.01)})
            yield Plot("classes", f"By class, on the {SPLIT_NAMES[split]} images.", figure)
