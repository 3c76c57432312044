"""CSV files in which users' text stays text."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lightning_plants.core.system.files import atomic, naming_failure


def _is_formula(text: str) -> bool:
    return text.lstrip().lstrip("'").startswith(("=", "+", "-", "@"))


def as_text(cell: object) -> object:
    """A spreadsheet would run a name such as `=1+1` as a formula, unless a quote leads it."""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def shown(cell: object) -> str:
    """A cell for people to read: shares to three places, and millions and billions by letter."""
    if cell is None:
        return "-"
    if isinstance(cell, tuple):  # an interval
        return " to ".join(map(shown, cell))
    if isinstance(cell, int | float):
        for size, letter in ((1e9, "G"), (1e6, "M")):
            if abs(cell) >= size:
                return f"{cell / size:.2f} {letter}"
        return f"{cell:,}" if isinstance(cell, int) else f"{cell:.{3 if abs(cell) < 10 else 1}f}"
    return str(cell)


def as_written(cell: str) -> str:
    """A cell's text, without the quote that kept it text."""
    return cell.removeprefix("'") if _is_formula(cell) else cell


@contextmanager
def open_csv(path: Path, mode: str = "w") -> Iterator[Callable[[Iterable[Sequence[object]]], None]]:
    """Yield a function that adds rows, as UTF-8. Each call's are handed to the system at once."""
    text: Any = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    with ExitStack() as stack:
        with naming_failure(path):
            file = path.open(mode, **text)
        stack.callback(naming_failure(path)(file.close))
        writer = csv.writer(file)

        def add(rows: Iterable[Sequence[object]]) -> None:
            with naming_failure(path):
                writer.writerows(map(as_text, row) for row in rows)
                file.flush()

        yield add


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write rows atomically."""
    with atomic(path) as partial, open_csv(partial) as add:
        add(rows)
