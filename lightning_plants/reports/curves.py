"""Losses and scores by epoch."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lightning_plants.core.task import LOSS, Task
from lightning_plants.reports.plots import SERIES, legend, panels

Rows = Sequence[Mapping[str, float]]  # of metrics.csv

_SERIES = {"train": "train/", "validation": "val/", "untouched groups": "val/untouched_"}


def _curve(axes: Any, rows: Rows, key: str, place: int, across: str = "epoch") -> Any:
    points = [(row[across], row[key]) for row in rows if key in row]
    look = {"color": SERIES[place % 8], "linestyle": ("-", "--", ":")[place // 8 % 3]}
    marker = "." if len(points) < 30 else ""
    return axes.plot(*zip(*points, strict=True), marker=marker, **look)[0] if points else None


def _finish(axes: Any, task: Task, name: str, title: str = "", across: str = "epoch") -> None:
    score = task.scores.get(name)
    axes.set(title=title + (score.title if score else name.replace("_", ": ")), xlabel=across)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    if score and score is not LOSS:
        low, high = axes.get_ylim()  # as close as the curves lie, within what the score can be
        floor = -1 if score.kind == "fit" and high > 0 else -math.inf if score.kind == "fit" else 0
        axes.set_ylim(max(low, floor), high if score.kind == "error" else min(high, 1.02))
        if score.kind == "error" and high > 20 * max(axes.dataLim.y0, 0) > 0:
            axes.set_yscale("log")  # the first epochs' errors would flatten the rest
            axes.set_ylim(0.8 * axes.dataLim.y0, 1.2 * axes.dataLim.y1)


def curves(rows: Rows, best_epoch: int, task: Task) -> Figure:
    """A panel for each loss and score of a run, with training and validation together."""
    keys = [key for row in rows for key in row if key.startswith(("train/loss", "val/"))]
    names = list(dict.fromkeys(key.partition("/")[2] for key in keys if "untouched" not in key))
    (figure, every), handles = panels(len(names), 4, 2.1), {}
    for axes, name in zip(every, names, strict=True):
        for place, (title, prefix) in enumerate(_SERIES.items()):
            if line := _curve(axes, rows, prefix + name, place):
                handles[title] = line
        axes.axvline(best_epoch, color="0.6", linestyle=":", linewidth=1)
        _finish(axes, task, name)
    legend(figure, handles)
    return figure


def overlaid(arms: Mapping[str, Sequence[Rows]], scores: Sequence[str], task: Task) -> Figure:
    """The losses and these scores of several runs, and the first score against time."""
    shown = [("train/loss", "epoch"), ("val/loss", "epoch")]
    shown += [(f"val/{name}", "epoch") for name in scores if name != "loss"]
    shown.append((f"val/{scores[0]}", "seconds"))
    (figure, every), handles = panels(len(shown), 3, 2.6), {}
    figure.set_figheight(figure.get_figheight() + 0.08 * len(arms))
    for axes, (key, across) in zip(every, shown, strict=True):
        for place, (title, seeds) in enumerate(arms.items()):
            for rows in seeds:
                if line := _curve(axes, rows, key, place, across):
                    handles[title] = line
        split, _, name = key.partition("/")
        _finish(axes, task, name, f"{split} ", across)
    if handles:
        legend(figure, handles)
    return figure
