"""The look of every plot, and the kinds of plot that several sections draw."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from lightning_plants.inference.drawing import font_file
from lightning_plants.reports.blocks import Block, Plot, Table

# Okabe and Ito's, which readers with any colour vision tell apart.
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#8c6d31")
MOST_NAMED = 40  # classes, in a plot that names each
NOTHING = "(nothing)"  # stands for the lack of an object, among the classes
WIDTH = 10.5  # inches, which fill the page
_LONGEST = 28  # letters of a name


@contextmanager
def style(names: Iterable[str]) -> Iterator[None]:
    """Set the plots' style, with a font for `names`. `$` starts no formula, and SVG keeps text."""
    letters = frozenset(letter for name in names for letter in name if not letter.isascii())
    families = "DejaVu Sans", font_manager.get_font(font_file(letters)).family_name, "sans-serif"
    settings: Any = {
        "font.family": list(dict.fromkeys(families)),
        "font.size": 9,
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "fixed",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=SERIES),
        "legend.frameon": False,
        "lines.linewidth": 1.3,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def short(name: str) -> str:
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - 10]}…{name[-9:]}"


def panels(count: int, columns: int = 3, height: float = 2.8) -> tuple[Figure, list[Any]]:
    """A figure as wide as the page if its rows are full, and its axes."""
    used, rows = min(count, columns), math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH * used / columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, used, place + 1) for place in range(count)]


def legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Put a legend below the axes, also of names that start with `_`, which matplotlib drops."""
    columns = max(1, int(figure.get_figwidth() / (0.7 + 0.075 * max(map(len, handles)))))
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=columns)


def bars(names: Sequence[str], series: Mapping[str, Sequence[Any]], title: str) -> Figure:
    """Values by class. Too many classes to name are drawn as a falling curve."""
    values, handles = np.array(list(series.values()), float), {}
    if len(names) > MOST_NAMED:
        figure, (axes,) = panels(1, 1)
        for label, row in zip(series, values, strict=True):
            (handles[label],) = axes.plot(np.arange(len(row)) + 1, -np.sort(-row))
        axes.set(xlabel="classes, from the highest value", ylabel=title, ylim=(0, None))
    else:
        figure, (axes,) = panels(1, 1, 1 + len(names) * (0.1 + 0.11 * len(series)))
        thickness = 0.8 / len(series)
        for place, (label, row) in enumerate(zip(series, values, strict=True)):
            middles = np.arange(len(names)) - 0.4 + (place + 0.5) * thickness
            handles[label] = axes.barh(middles, row, thickness, color=SERIES[place % len(SERIES)])
        axes.set_yticks(range(len(names)), list(map(short, names)))
        axes.set(xlabel=title, ylim=(len(names) - 0.5, -0.5))
    legend(figure, handles)
    return figure


def confusion(
    pairs: Mapping[tuple[int, int], int], names: Sequence[str], unit: str, about: str
) -> Iterator[Block]:
    """Show counts by true and predicted class as a matrix or, for many classes, as a table."""
    rows = [(names[gt], names[pred], count) for (gt, pred), count in pairs.items() if count]
    rows.sort(key=lambda row: (row[0] == row[1], -row[2]))
    is_large = len(names) > MOST_NAMED
    caption = f"The commonest confusions among the {unit} {about}."
    yield Table("confusion", caption, ("true", "predicted", unit), rows, is_shown=is_large)
    if is_large:
        return
    counts = np.zeros((len(names),) * 2, int)
    for cell, count in pairs.items():
        counts[cell] = count
    shares, labels = counts / counts.sum(1, keepdims=True).clip(min=1), list(map(short, names))
    if names[-1] == NOTHING:  # whose row is all errors, and is set against its classes' finds
        shares[-1] = counts[-1] / counts.sum(0).clip(min=1)
    side = min(WIDTH, 1.6 + 0.06 * max(map(len, labels)) + min(0.55, 6.5 / len(names)) * len(names))
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.add_subplot()
    axes.imshow(shares, "Blues", vmin=0, vmax=1, interpolation="none")
    for row, column in np.argwhere(counts).tolist():
        text = f"{shares[row, column]:.1%}" if unit == "pixels" else str(counts[row, column])
        colour = "white" if shares[row, column] > 0.55 else "black"
        size = 9 if len(names) < 12 else 6
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    axes.set_xticks(range(len(names)), labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), labels)
    axes.set(xlabel="predicted", ylabel="true")
    caption = f"Confusion matrix of the {unit} {about}, shaded by the share of each row"
    caption += ", and false finds by that of their column." if names[-1] == NOTHING else "."
    yield Plot("confusion", caption, figure)
