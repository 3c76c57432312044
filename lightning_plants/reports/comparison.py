"""The page that compares runs."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from lightning_plants.core.samples import Sample
from lightning_plants.evaluation.comparison import Comparison
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Gallery, Item, Plot, Table, Text
from lightning_plants.reports.curves import overlaid
from lightning_plants.reports.page import write_page
from lightning_plants.reports.pictures import photo, predicted, with_truth
from lightning_plants.reports.subject import SPLIT_NAMES

SPEED = {"parameters": "params", "macs": "MACs", "latency_ms": "ms", "fps": "FPS"}
_LEFT_OUT = ("map75", "mask_map75", "acc3")  # of the main table, to fit a page
_MOST_SHOWN, _ACROSS, _CELL = 11, 4, 420


class SideBySide:
    """A few photos with their truth, and with what each model makes of them."""

    def __init__(self) -> None:
        self.pictures: dict[Sample, dict[str, Image.Image]] = {}

    def add_truth(self, samples: Sequence[Sample], model: Any) -> None:
        for sample in samples if model.class_names else ():
            label = sample.value if sample.label is None else model.class_names[sample.label]
            truth = "truth" if label is None else f"truth: {label}"
            self.pictures[sample] = {
                truth: with_truth(sample, photo(sample, _CELL), model.task.labels)
            }

    def add(self, title: str, model: Any) -> None:
        for sample, pictures in self.pictures.items():
            if len(pictures) <= _MOST_SHOWN:
                pictures[title] = predicted(model, sample).drawn_on(photo(sample, _CELL))

    def blocks(self) -> Iterator[Block]:
        for number, (sample, pictures) in enumerate(self.pictures.items(), 1):
            items = [Item({title: picture}) for title, picture in pictures.items()]
            columns = min(_ACROSS, max(3, len(items)))
            yield Gallery(
                f"predictions_{number}", f"Validation image {sample.name}", items, columns
            )


def scores_table(comparison: Comparison, split: str) -> Table:
    main, arms = comparison.main, comparison.arms
    columns: dict[str, list[Any]] = {"run": [arm.title for arm in arms]}
    columns[comparison.titles[main]] = [comparison.mean(arm, main) for arm in arms]
    columns["95% interval"] = [comparison.intervals.get(arm.title, {}).get(main) for arm in arms]
    if any(len(arm.metrics) > 1 for arm in arms):
        columns["seeds"] = [len(arm.metrics) for arm in arms]
        columns["sd"] = [comparison.deviation(arm, main) for arm in arms]
    for name, title in comparison.titles.items():
        if name not in _LEFT_OUT:
            columns[title] = [comparison.mean(arm, name) for arm in arms]
    columns |= {title: [arm.speed.get(key) for arm in arms] for key, title in SPEED.items()}
    times = (statistics.fmean(run.get("seconds", 0) for run in arm.metrics) for arm in arms)
    columns["run, s"] = list(map(round, times))
    order = f"ranked by {comparison.titles[main]}" if comparison.is_ranked else "in the given order"
    caption = f"On the {SPLIT_NAMES[split]} images, {order}:"
    return Table(
        f"scores_{split}", caption, list(columns), list(zip(*columns.values(), strict=True))
    )


def _scores(comparison: Comparison, split: str) -> Iterator[Block]:
    yield scores_table(comparison, split)
    yield from (Text(line) for line in comparison.verdicts())
    rows = [
        (title, name, gap.value, *(gap.interval or (None, None)), gap.images, gap.groups)
        for title, gaps in comparison.gaps.items()
        for name, gap in gaps.items()
    ]
    titles = "run", "score", "difference", "low", "high", "images", "groups"
    yield Table(f"differences_{split}", "", titles, rows, is_shown=False)
    gaps = {
        arm.title: gap for arm in comparison.arms if (gap := comparison.gap(arm)) and gap.interval
    }
    if gaps:
        figure, (axes,) = plots.panels(1, 1, 0.9 + 0.25 * len(gaps))
        reaches = [gap.interval[1] - gap.value for gap in gaps.values() if gap.interval]
        axes.errorbar([g.value for g in gaps.values()], range(len(gaps)), xerr=reaches, fmt="o")
        axes.axvline(0, color="0.5", linewidth=1)
        axes.set_yticks(range(len(gaps)), list(gaps))
        across = f"{comparison.titles[comparison.main]} less that of {comparison.first.title}"
        axes.set(xlabel=across, ylim=(len(gaps) - 0.5, -0.5))
        caption = "Paired differences, with 95% intervals. One that crosses 0 is within noise."
        yield Plot(f"differences_{split}", caption, figure)


def _by_class(comparison: Comparison) -> Iterator[Block]:
    name = next(iter(comparison.task.class_scores), "")
    scores = {arm.title: [run[comparison.split] for run in arm.metrics] for arm in comparison.arms}
    keys = [key for key in next(iter(scores.values()))[0] if key.startswith(f"{name}/")]
    keys = [key for key in keys if all(key in run for seeds in scores.values() for run in seeds)]
    if len(keys) > 1:
        names, title = [key.partition("/")[2] for key in keys], comparison.titles[name]
        series = {
            k: [statistics.fmean(run[key] for run in v) for key in keys] for k, v in scores.items()
        }
        rows = list(zip(names, *series.values(), strict=True))
        yield Table("classes", "", ("class", *series), rows, is_shown=False)
        first = dict(list(series.items())[: len(plots.SERIES)])
        caption = f"{title} by class, on the {SPLIT_NAMES[comparison.split]} images."
        yield Plot("classes", caption, plots.bars(names, first, title))


def settings_table(comparison: Comparison) -> Table:
    rows = [(name, *map(str, row)) for name, row in comparison.differing_settings().items()]
    titles = "setting", *(arm.title for arm in comparison.arms)
    return Table("settings", "The settings that differ:", titles, rows)


def _curves(comparison: Comparison) -> Iterator[Block]:
    others = [name for name in ("map50", "precision", "recall") if name in comparison.titles]
    histories = {arm.title: arm.histories for arm in comparison.arms}
    yield Plot(
        "curves",
        "A line for each seed.",
        overlaid(histories, [comparison.main, *others[-2:]], comparison.task),
    )


def write_comparison(
    path: Path,
    comparisons: Mapping[str, Comparison],
    shown: SideBySide,
    device: str,
    failed: Sequence[str],
) -> None:
    first = next(iter(comparisons.values()))

    def notes() -> Iterator[Block]:
        if failed:
            yield Text(
                f"These runs failed, and are left out: {'; '.join(failed)}.", is_warning=True
            )
        yield Text(
            f"Each model was timed on {device}, one image at a time in float32. An interval covers "
            "the choice of images; that of a difference also the spread of any seeds."
        )

    sections: dict[str, Any] = {
        SPLIT_NAMES[split].capitalize(): [partial(_scores, comparison, split)]
        for split, comparison in comparisons.items()
    }
    sections["Settings"] = [lambda: [settings_table(first)]]
    sections |= {"Classes": [partial(_by_class, first)], "Training": [partial(_curves, first)]}
    sections |= {"Predictions": [shown.blocks], "Notes": [notes]}
    words = [*(arm.title for arm in first.arms), *first.first.metrics[0][first.split]]
    write_page(path, "Comparison", sections, words)
