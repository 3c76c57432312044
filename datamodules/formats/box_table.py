"""Tables with a row for each box, as DeepForest, TensorFlow's tools and Kaggle write them."""

import re

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import Fault
from lightning_plants.datamodules.formats import csv_table
from lightning_plants.datamodules.formats.class_names import sole_class
from lightning_plants.datamodules.formats.csv_table import NO_VALUE, Table
from lightning_plants.datamodules.formats.listed_records import ListedRecords
from lightning_plants.datamodules.formats.records import Record, Thing, entry, number
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.options import BOX_LAYOUTS

_NUMBER = re.compile(r"[+-]?\d*\.?\d+(?:e[+-]?\d+)?", re.IGNORECASE)


def is_present(source: Source) -> bool:
    try:
        return any(table.box_columns() for table in csv_table.tables(source))
    except Fault:
        return False  # the reader of plain tables refuses it, with the cause


def read(source: Source) -> tuple[list[str], list[Sample]]:
    listed = ListedRecords(source)
    for table in csv_table.tables(source):
        with source.collecting():
            if table.box_columns():
                _read_table(source, table, listed)
    return listed.assemble(None)


def _read_table(source: Source, table: Table, listed: ListedRecords) -> None:
    layout, columns = table.box_columns()  # type: ignore[misc]
    named = name_column(source, table, columns)
    only_name = sole_class(source) if named is None else ""
    rows: list[tuple[Record, str, str, list[float]]] = []
    records: dict[str, tuple[Record, str | None]] = {}
    for line, cells in table.rows:
        image, split = cells[table.image_column], csv_table.split_of_row(source, table, line, cells)
        record, _ = records.setdefault(image, (Record(table.file, image, None), split))
        with entry(source, where := f"{table.file} line {line}"):
            name = only_name if named is None else cells[named]
            rows += [(record, where, name, box) for box in _boxes([cells[i] for i in columns])]
    layout = layout or _layout_of(source, table, [(row[0], row[3]) for row in rows])
    are_shares = all(max(box) <= 1.001 for *_, box in rows)
    for record, where, name, box in rows:
        with entry(source, where):
            width, height = _size_of(source, record) if are_shares else (1, 1)
            x1, y1, x2, y2 = _corners(box, layout)
            record.things.append(Thing(name, [x1 * width, y1 * height, x2 * width, y2 * height]))
    for record, split in records.values():
        listed.add(record, split)


def name_column(source: Source, table: Table, box_columns: list[int]) -> int | None:
    """The column of the classes; None where the table has none, and so one class."""
    chosen = source.options.class_column
    columns = table.column((chosen,) if chosen else csv_table.CLASS_TITLES)
    if not (columns or chosen):
        columns = table.column(("name", "class id", "category id", "category name", "label name"))
    columns = table.without_numbered_twins(columns)
    if len(columns) > 1 or (chosen and not columns):
        titles = comma_list(table.titles[i] for i in table.label_columns() if i not in box_columns)
        raise Fault(
            f"{table.file}: it is unclear which column holds the class ({titles}). "
            "Name it with --data.class_column."
        )
    return columns[0] if columns else None


def _boxes(cells: list[str]) -> list[list[float]]:
    """A row's boxes. Empty cells, or zeros, stand for an image with no objects."""
    if all(cell.casefold() in (*NO_VALUE, "no_box", "[]") for cell in cells):
        return []
    numbers = list(map(number, cells if len(cells) > 1 else _NUMBER.findall(cells[0])))
    if not numbers or len(numbers) % 4:
        raise ValueError(f"'{cells[0][:60]}' is not four numbers for each box")
    return [box for start in range(0, len(numbers), 4) if any(box := numbers[start : start + 4])]


def _corners(box: list[float], layout: str) -> list[float]:
    x, y, a, b = box
    if layout == "cxcywh":
        x, y = x - a / 2, y - b / 2
    return box if layout == "xyxy" else [x, y, x + a, y + b]


def _size_of(source: Source, record: Record) -> tuple[int, int]:
    images = source.index.find(record.image, near=record.file)
    return source.header(images[0]).size if images else (1, 1)  # a missing one is refused later


def _layout_of(source: Source, table: Table, boxes: list[tuple[Record, list[float]]]) -> str:
    """The layout of boxes in one cell: the user's, or the only one that their numbers allow."""
    if layout := source.options.box_layout:
        return layout
    if any(a <= x or b <= y for _, (x, y, a, b) in boxes):
        return "xywh"
    if not boxes:
        return "xyxy"
    for record, (x, y, a, b) in boxes:
        width, height = _size_of(source, record)
        if x + a > width + 1 or y + b > height + 1:
            return "xyxy"
    if len(boxes) > 20:  # sizes would not all exceed their corners by chance
        return "xyxy"
    raise Fault(
        f"{table.file}: its boxes may be two corners, or a corner and a size. Say which with "
        f"--data.box_layout: {comma_list(BOX_LAYOUTS)}."
    )
