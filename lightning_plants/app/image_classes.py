"""Each image's class: in the folder's own table, or in the app's, so that photos never move."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping

from lightning_plants.app.disk import Disk
from lightning_plants.app.documents.base import line_end
from lightning_plants.core.errors import require
from lightning_plants.core.tables import as_text
from lightning_plants.datamodules.folder import parent
from lightning_plants.datamodules.formats import class_folders, csv_table
from lightning_plants.datamodules.formats.csv_table import APP_TABLE, Row
from lightning_plants.datamodules.formats.source import Source


class ImageClasses:
    """Reads and sets each image's class.

    With `from_folders`, the classes start as the folders' names, and the first save writes them all
    to the app's table.
    """

    def __init__(self, source: Source, disk: Disk, from_folders: bool) -> None:
        self.source, self.disk, self._stamps = source, disk, dict[str, object]()
        folders = class_folders.class_of_folders(source) if from_folders else {}
        self._of_folders = {i: folders[parent(i)] for i in source.photos if parent(i) in folders}
        tables = [table for table in csv_table.tables(source) if table.file != APP_TABLE]
        self._files = [t.file for t in tables if csv_table.holds_classes(source, t)] + [APP_TABLE]
        self.notes = [table.file for table in tables if table.file not in self._files]
        self._rows: dict[str, dict[str, Row]] = {file: {} for file in self._files}
        self._all: dict[str, str] | None = None

    @property
    def has_table(self) -> bool:
        """Whether the folder has a table of classes, and not only of a user's notes."""
        return any(map(self.disk.stamp, self._files))

    def file_of(self, image: str) -> str:
        self._refresh()
        return next((file for file, rows in self._rows.items() if image in rows), APP_TABLE)

    def _refresh(self) -> None:
        for file in self._files:
            if (stamp := self.disk.stamp(file)) != self._stamps.get(file):
                table = stamp and csv_table.read_table(self.source, file)
                self._rows[file] = dict(csv_table.rows_of(self.source, table)) if table else {}
                self._stamps[file], self._all = stamp, None

    def all(self) -> dict[str, str]:
        """The class of each image that has one, as on the disk now."""
        self._refresh()
        if self._all is None:
            rows = [pair for rows in self._rows.values() for pair in rows.items()]
            self._all = {i: row.name for i, row in rows if row.name} if rows else self._of_folders
        return self._all

    def set(self, classes: Mapping[str, str | None]) -> None:
        """Save these images' classes, or clear them with None."""
        self._refresh()
        added = {} if any(self._rows.values()) else dict(self._of_folders)
        edits: dict[str, list[tuple[Row, str]]] = defaultdict(list)
        for image, name in classes.items():
            rows = [rows[image] for rows in self._rows.values() if image in rows]
            # In a user's own table, a class such as NA would be read as no class.
            is_blank = (name or "").casefold() in csv_table.NO_VALUE
            texts = ["" if is_blank and row.table.file != APP_TABLE else name or "" for row in rows]
            for row, text in zip(rows, texts, strict=True):
                edits[row.table.file].append((row, text))
            if (name and name not in texts) or image in added:
                added[image] = name or ""
        for file, own in edits.items():
            lines = io.StringIO((self.disk.read(file) or b"").decode(), newline="").readlines()
            columns = csv_table.class_columns(self.source, own[0][0].table)
            for row, text in own:
                _edit(lines, row, columns, text)
            self.disk.write(file, "".join(lines).encode())
        if added:
            before = self.disk.read(APP_TABLE) or b"image,class\n"
            end = line_end(before)
            lines = [_line(list(map(as_text, pair)), ",", end) for pair in added.items()]
            self.disk.write(APP_TABLE, before.rstrip(b"\r\n") + (end + "".join(lines)).encode())


def _edit(lines: list[str], row: Row, columns: list[int], name: str) -> None:
    table, (line, _) = row.table, row.table.rows[row.place]
    text = lines[line - 1].rstrip("\r\n")
    cells: list = next(csv.reader([text], delimiter=table.separator))
    require(
        text.count('"') % 2 == 0,
        f"{table.file} line {line} is part of a longer row. Edit it there.",
    )
    cells += [""] * (max(columns) + 1 - len(cells))
    if len(columns) == 1:
        cells[columns[0]] = as_text(name)
    else:
        titles = [table.titles[column] for column in columns]
        require(
            name in ("", *titles),
            f"{table.file} has a column for each class. Add one for '{name}'.",
        )
        for column, title in zip(columns, titles, strict=True):
            cells[column] = int(title == name)
    lines[line - 1] = _line(cells, table.separator, lines[line - 1][len(text) :])


def _line(cells: list, separator: str, end: str) -> str:
    csv.writer(text := io.StringIO(), delimiter=separator).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + end
