"""CSV files in which users' text stays text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from lightning_plants.core.files import atomic


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name such as `=1+1` as a formula, unless a quote leads it."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write rows atomically, as UTF-8."""
    with (
        atomic(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_as_text, row) for row in rows)
