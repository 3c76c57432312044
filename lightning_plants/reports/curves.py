"""Losses and scores by epoch."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lightning_plants.evaluation.scoring import ERRORS, TITLES

_SERIES = {
    "train": ("train/", "#0072b2"),
    "val": ("val/", "#d55e00"),
    "val, untouched groups": ("val/untouched_", "#009e73"),
}
_COLUMNS = 4


def curves(rows: Sequence[Mapping[str, float]], best_epoch: int) -> Figure:
    """A panel for each loss and score, with training and validation together."""
    keys = [key for row in rows for key in row if key.startswith(("train/loss", "val/"))]
    keys = [key for key in keys if "untouched" not in key]
    names = list(dict.fromkeys(key.partition("/")[2] for key in keys))
    lines = math.ceil(len(names) / _COLUMNS)
    figure = Figure(figsize=(2.7 * _COLUMNS, 2.3 * lines), layout="tight")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(lines, _COLUMNS, place)
        for split, (prefix, colour) in _SERIES.items():
            key = prefix + name
            if points := [(row["epoch"], row[key]) for row in rows if key in row]:
                marker = "." if len(points) < 30 else ""
                axes.plot(*zip(*points, strict=True), color=colour, marker=marker, label=split)
        axes.axvline(best_epoch, color="0.6", linestyle=":", linewidth=1)
        axes.set(title=TITLES.get(name, name.replace("_", ": ")), xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        if name in TITLES and name not in ERRORS:
            axes.set_ylim(0, 1.02)
        if place == 1 or (len(axes.lines) > 2 and name in ("map", "acc1", "miou")):
            axes.legend(frameon=False)
    return figure
