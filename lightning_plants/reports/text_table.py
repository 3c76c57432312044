"""Tables for the terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

from lightning_plants.core.tables import shown


def text_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay out a table. No cell is ever cut short; a wide table wraps as the terminal sees fit."""
    table = Table(box=None, pad_edge=False)
    for place, title in enumerate(titles):
        table.add_column(title, justify="right" if place else "left")
    for row in rows:
        table.add_row(*map(shown, row))
    plain = {"markup": False, "emoji": False, "highlight": False, "force_jupyter": False}
    Console(file=(text := io.StringIO()), width=10_000, **plain).print(table)  # type: ignore[arg-type]
    return text.getvalue().rstrip("\n")
