"""Tables with a number for each image, such as its severity or biomass."""

import math
import re

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import Fault
from lightning_plants.datamodules.formats import csv_table
from lightning_plants.datamodules.formats.class_names import tidy
from lightning_plants.datamodules.formats.csv_table import NO_VALUE, Table
from lightning_plants.datamodules.formats.given_splits import one_image
from lightning_plants.datamodules.formats.source import Source

_UNTITLED = "value"
_ROW_NUMBERS = ("id", "index", "no", "no.", "nr", "row", "#", "unnamed: 0")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_LARGEST = 1e15  # squares of more would overflow float32


def read(source: Source) -> tuple[list[str], list[Sample]]:
    """The column's title, as the one class name, and the samples with their numbers."""
    values: dict[str, tuple[float, str]] = {}  # by image, with the place of each
    titles: dict[str, str] = {}
    for table in csv_table.tables(source):
        with source.collecting():
            if table.file != csv_table.APP_TABLE:
                title = _read_table(source, table, values)
                titles.setdefault(title.casefold(), title)
    if len(titles) > 1:
        source.faults.append(
            f"The tables hold different numbers ({comma_list(titles.values())}). "
            "Name the column to use with --data.class_column."
        )
    samples = source.samples(source.photos)
    for sample in samples:
        if sample.name in values:
            sample.value = values[sample.name][0]
        else:
            source.exclude(sample, "no table gives their number")
    return list(titles.values())[:1], samples


def _read_table(source: Source, table: Table, values: dict[str, tuple[float, str]]) -> str:
    """Add a table's numbers to `values`, and return their column's title."""
    column = _number_column(source, table)
    title = tidy(table.titles[column]) if table.titles else _UNTITLED
    mark = _decimal_mark(table, column)
    for line, cells in table.rows:
        where, cell = f"{table.file} line {line}", cells[column]
        split = csv_table.split_of_row(source, table, line, cells)
        written = cells[table.image_column]
        if table.titles and any(cells[max(i for i, t in enumerate(table.titles) if t) + 1 :]):
            source.faults.append(
                f"{where} has more cells than the header. If a number has a decimal comma, put it "
                "in quotes, or part the cells with semicolons."
            )
        elif (value := _parse(cell, mark)) is not None:
            matches = source.index.find(written, near=table.file)
            for image in one_image(source, matches, where, written):
                first, first_place = values.setdefault(image, (value, where))
                if first != value:
                    source.faults.append(
                        f"{image} is {first:g} in {first_place} but {value:g} in {where}. Keep one."
                    )
                if split:
                    source.declared.setdefault(split, []).append(image)
        elif cell.casefold() not in NO_VALUE:
            source.faults.append(
                f"{where}, column '{title}': '{cell[:80]}' is not a number. Correct it, or leave "
                "the cell empty."
            )
    return title


def _number_column(source: Source, table: Table) -> int:
    """The column that the user names, or else the only one that is mostly numbers."""

    def is_numeric(column: int) -> bool:
        cells = [row[column] for _, row in table.rows if row[column].casefold() not in NO_VALUE]
        numbers = [cell for cell in cells if any(_parse(cell, mark) is not None for mark in ".,")]
        return 2 * len(numbers) > len(cells)

    if not (others := table.label_columns()):
        raise Fault(f"{table.file} names images, but no column beside them holds a number.")
    if chosen := source.options.class_column:
        columns = table.column((chosen,))
    else:
        measured = [i for i in others if i not in table.column(_ROW_NUMBERS)]
        columns = list(filter(is_numeric, measured)) or measured
    if len(columns) != 1:
        titles = comma_list(table.titles[i] for i in others) if table.titles else "none has a title"
        is_missing = chosen and not columns
        cause = f"no column is called '{chosen}'" if is_missing else "the column is unclear"
        raise Fault(
            f"{table.file}: {cause} ({titles}). "
            "Name the one that holds the number with --data.class_column."
        )
    return columns[0]


def _decimal_mark(table: Table, column: int) -> str:
    """A column's decimal mark. `1,234` alone could be read both ways, and is refused."""
    cells = {row[column]: line for line, row in table.rows}
    as_point, as_comma = ({c for c in cells if _parse(c, mark) is not None} for mark in ".,")
    only_point, only_comma = as_point - as_comma, as_comma - as_point
    if only_point or only_comma:
        return "." if len(only_point) >= len(only_comma) else ","
    for cell in (cell for cell in cells if cell in as_point and "," in cell):
        if table.separator == ";":  # which spreadsheets write where the comma is the decimal mark
            return ","
        raise Fault(
            f"{table.file} line {cells[cell]}: '{cell}' may have a decimal comma or a thousands "
            "separator. Write the numbers with a decimal point, and without separators."
        )
    return "."


def _parse(cell: str, decimal_mark: str) -> float | None:
    """A cell's number, with any thousands separators or per cent sign; None if it has none."""
    text = tidy(cell).removesuffix("%").strip().replace("\u2212", "-")
    whole, mark, fraction = text.partition(decimal_mark)
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}([,. '\u2019]\d{3})+", whole):
        whole = re.sub(r"[,. '\u2019]", "", whole)
    if "." in whole or not _NUMBER.fullmatch(text := f"{whole}.{fraction}" if mark else whole):
        return None
    return value if math.fabs(value := float(text)) < _LARGEST else None
