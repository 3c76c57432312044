"""The scores: overall with their intervals, and by class."""

from collections.abc import Iterator

import numpy as np

from lightning_plants.evaluation.intervals import why_none
from lightning_plants.evaluation.scores import summed, titles_of
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Card, Cards, Plot, Table, Text
from lightning_plants.reports.subject import SPLIT_NAMES, Subject

_UNITS = {"classify": "images", "semantic": "pixels"}
_BARS = {
    "detect": ("map50", "map"),
    "segment": ("map50", "map", "mask_map"),
    "classify": ("precision", "recall"),
    "semantic": ("miou",),
}


def headline(subject: Subject) -> Iterator[Block]:
    if subject.is_synthetic:
        yield Text("This is the synthetic sample. Its scores say nothing about real plants.", True)
    rows = []
    for split, scorer in reversed(list(subject.scorers.items())):
        metrics, objects = scorer.overall(), sum(len(s.labels) for s in scorer.samples)
        about = f"{len(scorer.samples):,} images"
        about += f" with {objects:,} objects" * (subject.model.task in ("detect", "segment"))
        about += f", in {scorer.groups:,} groups of related images" * (
            scorer.groups < len(scorer.samples)
        )
        if subject.training:
            about += ". They chose nothing" if split == "test" else ". They chose the saved model"
        parts = {"": (SPLIT_NAMES[split].capitalize(), f"{about}.")}
        if (left := metrics.get("untouched_images")) is not None:
            related = f"{len(scorer.samples) - left:,} of them are related to training images"
            parts[""] = parts[""][0], f"{about}. {related}, which can flatter the scores."
            parts["untouched_"] = "Untouched groups only", f"the other {left:,} images."
        for prefix, (title, about) in parts.items():
            names = {prefix + k: v for k, v in titles_of(metrics).items() if prefix + k in metrics}
            cards = [Card(v, metrics[k], scorer.intervals.get(k)) for k, v in names.items()]
            yield Cards(title, about, cards)
            rows += [(split, k, metrics[k], *scorer.intervals.get(k, (None, None))) for k in names]
        if not scorer.intervals:
            yield Text(why_none(scorer.groups).replace("`", ""), is_warning=True)
    sure = "Under each score is its 95% interval: the range due to the choice of images. "
    yield Text(
        sure * any(own.intervals for own in subject.scorers.values()) + subject.scored.method
    )
    yield Table("scores", "", ("split", "score", "value", "low", "high"), rows, is_shown=False)


def by_class(subject: Subject) -> Iterator[Block]:
    names, task = subject.model.class_names, subject.model.task
    for split, scorer in reversed(list(subject.scorers.items())):
        scores, evidence = scorer.scores.per_class, scorer.evidence
        titles = titles_of(next(iter(scores.values()), {}))
        titles |= {"miou": "IoU"} if task == "semantic" else {}
        true = summed(evidence.tallies, evidence.tallies[:, 1], len(names))[1].astype(int).tolist()
        columns = {"class": names, _UNITS.get(task, "objects"): true}
        columns |= {v: [scores.get(name, {}).get(k) for name in names] for k, v in titles.items()}
        if evidence.ranked:
            areas = evidence.all_point_ap50().tolist()
            columns["AP50, all points"] = [None if np.isnan(area) else area for area in areas]
        rows = list(zip(*columns.values(), strict=True))
        caption = f"On the {SPLIT_NAMES[split]} images."
        caption += " A dash marks a class that they lack." * (len(scores) < len(names))
        if len(names) > plots.MOST_NAMED:
            rows.sort(key=lambda row: (row[2] is None, row[2]))
            caption += " The weakest classes come first."
        is_main = scorer is subject.scored
        yield Table(f"classes_{split}", caption, list(columns), rows, is_main or len(names) < 9)
        if is_main and len(names) > 1 and scores:
            series = {titles[name]: columns[titles[name]] for name in _BARS[task]}
            figure = plots.bars(names, series, "score")
            figure.axes[0].set(**{"ylim" if len(names) > plots.MOST_NAMED else "xlim": (0, 1.01)})
            yield Plot("classes", f"By class, on the {SPLIT_NAMES[split]} images.", figure)
