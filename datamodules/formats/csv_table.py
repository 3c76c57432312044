"""Tables of image and class, as spreadsheets, Kaggle and Roboflow write them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import Sample
from lightning_plants.core.tables import as_written
from lightning_plants.datamodules.folder import Fault, is_image, parent, stem
from lightning_plants.datamodules.formats.class_names import order_classes, tidy
from lightning_plants.datamodules.formats.given_splits import one_image
from lightning_plants.datamodules.formats.layout import split_named, split_of_folder
from lightning_plants.datamodules.formats.source import Source

APP_TABLE = "image_classes.csv"  # it takes over from class folders, as it starts from theirs

CLASS_TITLES = ("class", "label", "labels", "class name", "category", "species", "disease")
SPLIT_TITLES = ("split", "set", "subset", "partition")
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null")
_OF_LABELS = re.compile("label|class|annotation|truth", re.IGNORECASE)
_SNIFFED_ROWS, _MOST_TITLE_ROWS = 50, 8
_BOX_TITLES = {
    "xmin ymin xmax ymax": "xyxy",
    "x1 y1 x2 y2": "xyxy",
    "left top right bottom": "xyxy",
    "bboxx bboxy bboxwidth bboxheight": "xywh",
    "xcenter ycenter w h": "cxcywh",
    "xcenter ycenter width height": "cxcywh",
    "cx cy w h": "cxcywh",
    "x y w h": "xywh",
    "x y width height": "xywh",
    "xmin ymin width height": "xywh",
    "left top width height": "xywh",
    "boxesstring": "xyxy",
    **dict.fromkeys(("bbox", "bboxes", "box", "boxes")),
}


def _plain(title: str) -> str:
    return re.sub(r"[\s_-]", "", title.casefold())


@dataclass
class Table:
    file: str
    titles: list[str]  # empty without a header
    rows: list[tuple[int, list[str]]]  # with their line numbers, all of one width
    image_column: int
    separator: str

    def column(self, titles: tuple[str, ...]) -> list[int]:
        """The columns that have one of these titles, whatever their case, spaces and dashes."""
        wanted, plain = set(map(_plain, titles)), map(_plain, self.titles)
        return [i for i, title in enumerate(plain) if title in wanted and i != self.image_column]

    def box_columns(self) -> tuple[str | None, list[int]] | None:
        """The layout and the columns of its boxes, if any. One cell's layout is not known."""
        for titles, layout in _BOX_TITLES.items():
            columns = [self.column((title,)) for title in titles.split()]
            if all(columns):
                return layout, [first for first, *_ in columns]
        return None

    def without_numbered_twins(self, columns: list[int]) -> list[int]:
        """Of columns that say the same as a number and as a name, keep the name's."""

        def is_twin(column: int, other: int) -> bool:
            pairs = {(cells[column], cells[other]) for _, cells in self.rows}
            numbers, names = (set(side) for side in zip(*pairs, strict=True))
            is_numbered = all(map(str.isdecimal, numbers)) and not all(map(str.isdecimal, names))
            return is_numbered and len(pairs) == len(numbers) == len(names)

        return [i for i in columns if not any(is_twin(i, other) for other in columns)]

    def label_columns(self) -> list[int]:
        """The columns that hold something, other than the image's and the split's."""
        skipped = {self.image_column, *self.column(SPLIT_TITLES)}
        return [
            i
            for i in range(len(self.rows[0][1]))
            if i not in skipped and any(cells[i] for _, cells in self.rows)
            if not self.titles or self.titles[i]
        ]


def is_present(source: Source) -> bool:
    try:
        return any(not table.box_columns() for table in tables(source))
    except Fault:
        return True  # to be refused with its cause


class Row(NamedTuple):
    table: Table
    place: int  # among its rows
    name: str  # the class; empty if it has none


def tables(source: Source) -> Iterator[Table]:
    """The folder's tables that name its images."""
    return filter(None, (read_table(source, file) for file in source.named(".csv", ".tsv")))


def holds_classes(source: Source, table: Table) -> bool:
    """Whether a table is plainly one of classes, and not a user's notes on the photos."""
    chosen, name = source.options.class_column, stem(table.file)
    if table.box_columns() or table.file == APP_TABLE:
        return table.file == APP_TABLE
    if chosen:
        return bool(table.column((chosen,)))
    is_named_so = bool(_OF_LABELS.search(name) or split_named(name, strict=False))
    return is_named_so or bool(table.column(CLASS_TITLES)) or _has_flags(table)


def _has_flags(table: Table) -> bool:
    """Whether it has a column of 0 and 1 for each class."""
    others = table.label_columns()
    flags = {cells[i] for _, cells in table.rows for i in others}
    return bool(table.titles) and len(others) > 1 and flags <= {"0", "1", "0.0", "1.0"}


def read_table(source: Source, file: str) -> Table | None:
    """Parse a file by the separator and the column that name the most images, if any do."""
    text, best = source.text(file), (0, 0, ",", 0)
    for separator in ",;\t|":
        head = [cells for _, cells in islice(_rows(file, text, separator), _SNIFFED_ROWS)]
        width = max(map(len, head), default=0)
        for column in range(width if width > 1 else 0):
            cells = {row[column] for row in head if column < len(row)}
            found = [cell for cell in cells if source.index.find(cell, near=file)]
            # A column of row numbers can match images called 1.jpg; whole names are surer.
            best = max(best, (len(found), sum("." in cell for cell in found), separator, -column))
    return _table(source, file, text, best[2], -best[3]) if best[0] else None


def titled_tables(source: Source, file: str) -> Iterator[Table]:
    """The ways to read a table that names no image: by each separator and each row of titles."""
    for separator in ";\t,|":
        rows = list(_rows(file, source.text(file), separator))
        for place, (_, titles) in enumerate(rows[:_MOST_TITLE_ROWS]):
            if len(titles) > 1:
                below = [(n, x + [""] * (len(titles) - len(x))) for n, x in rows[place + 1 :]]
                yield Table(file, titles, below, -1, separator)


def _rows(file: str, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [as_written(cell.strip()) for cell in row]
            if any(cells) and not cells[0].startswith("# "):
                yield reader.line_num, cells
    except csv.Error as error:
        raise Fault(f"{file} line {reader.line_num}: {error}. Save it again as CSV.") from error


def _table(source: Source, file: str, text: str, separator: str, column: int) -> Table:
    rows = list(_rows(file, text, separator))
    width = max(len(cells) for _, cells in rows)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    first = next(i for i, (_, cells) in enumerate(rows) if source.index.find(cells[column]))
    # Above the data stand titles, then the header, then perhaps rows whose image is missing.
    full = [
        i
        for i in range(first)
        if sum(map(bool, rows[i][1])) > 1 and not is_image(rows[i][1][column])
    ]
    if not full:
        missing = [row for row in rows[:first] if is_image(row[1][column])]
        return Table(file, [], missing + rows[first:], column, separator)
    titles = rows[full[-1]][1]
    return Table(
        file, titles, [row for row in rows[full[-1] + 1 :] if row[1] != titles], column, separator
    )


def read(source: Source) -> tuple[list[str], list[Sample]]:
    class_of: dict[str, tuple[str, str]] = {}
    found = list(tables(source))
    is_begun = any(table.file == APP_TABLE for table in found)
    for table in found:
        if is_begun and not holds_classes(source, table):
            source.warn(f"Tables of notes beside {APP_TABLE} were passed over", table.file)
            continue
        with source.collecting():
            _read_table(source, table, class_of)
    names = order_classes(source, dict(class_of.values()))
    label_of = {name: label for label, name in enumerate(names)}
    samples = source.samples(source.photos)
    for sample in samples:
        if sample.name in class_of:
            sample.label = label_of[class_of[sample.name][0]]
        else:
            source.exclude(sample, "no table gives their class")
    return names, samples


def rows_of(source: Source, table: Table) -> Iterator[tuple[str, Row]]:
    """Each row that names an image, with that image."""
    columns = class_columns(source, table)
    for place, (line, cells) in enumerate(table.rows):
        is_named, written = len(columns) == 1, cells[table.image_column]
        name = (
            tidy(cells[columns[0]]) if is_named else _flagged(source, table, columns, line, cells)
        )
        matches = source.index.find(written, near=table.file)
        if len(matches) > 1:
            matches = source.index.find(f"{name}/{written}", near=table.file)
        is_blank = name.casefold() in NO_VALUE and table.file != APP_TABLE
        for image in one_image(source, matches, f"{table.file} line {line}", written):
            yield image, Row(table, place, "" if is_blank else name)


def split_of_row(source: Source, table: Table, line: int, cells: list[str]) -> str | None:
    """The split that a row's cell names, or else the table's name or folder."""
    columns = table.column(SPLIT_TITLES)
    written = cells[columns[0]] if columns else ""
    if written and not split_named(written):
        source.faults.append(
            f"{table.file} line {line}: the split is '{written}'. Write train, val or test."
        )
    by_name = split_named(stem(table.file), strict=False)
    return split_named(written) or by_name or split_of_folder(parent(table.file))


def _read_table(source: Source, table: Table, class_of: dict[str, tuple[str, str]]) -> None:
    for image, (_, place, name) in rows_of(source, table):
        line, cells = table.rows[place]
        where, split = f"{table.file} line {line}", split_of_row(source, table, line, cells)
        if not name:
            continue
        first, first_place = class_of.setdefault(image, (name, where))
        if first != name:
            source.faults.append(
                f"{image} is '{first}' in {first_place} but '{name}' in {where}. Keep one."
            )
        if split:
            source.declared.setdefault(split, []).append(image)


def class_columns(source: Source, table: Table) -> list[int]:
    """The one that names each row's class; or a column of 0 and 1 for each class."""
    if table.box_columns():
        raise Fault(f"{table.file} lists boxes, not image classes. Train a detector on it.")
    others = table.label_columns()
    chosen = source.options.class_column if table.file != APP_TABLE else None
    columns = table.column((chosen,) if chosen else CLASS_TITLES)
    columns = table.without_numbered_twins(columns)
    if not (columns or chosen):
        if _has_flags(table):
            return others
        columns = table.without_numbered_twins(others)
    if len(columns) != 1:
        titles = comma_list(table.titles[i] for i in others) if table.titles else "none has a title"
        raise Fault(
            f"{table.file}: it is unclear which column holds the class ({titles}). "
            "Name it with --data.class_column."
        )
    return columns


def _flagged(source: Source, table: Table, columns: list[int], line: int, cells: list[str]) -> str:
    names = [tidy(table.titles[i]) for i in columns if float(cells[i])]
    if len(names) > 1:
        source.faults.append(
            f"{table.file} line {line}: it is {comma_list(names)} at once. Keep one."
        )
    return names[0] if names else ""
