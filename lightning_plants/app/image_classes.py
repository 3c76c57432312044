"""Each image's class: in the folder's own table, or in the app's, so that photos never move."""

import csv
import io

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
        tables = [file for file in source.named(".csv", ".tsv") if file != APP_TABLE]
        self._files = [*tables, APP_TABLE]
        self._rows: dict[str, dict[str, Row]] = {}

    def _current(self) -> dict[str, Row]:
        """Each image's row, as on the disk now."""
        for file in self._files:
            if (stamp := self.disk.stamp(file)) != self._stamps.get(file):
                table = stamp and csv_table.read_table(self.source, file)
                self._rows[file] = dict(csv_table.rows_of(self.source, table)) if table else {}
                self._stamps[file] = stamp
        return {image: row for rows in self._rows.values() for image, row in rows.items()}

    def all(self) -> dict[str, str]:
        """The class of each image that has one."""
        rows = self._current()
        return (
            {image: row.name for image, row in rows.items() if row.name}
            if rows
            else self._of_folders
        )

    def set(self, image: str, name: str | None) -> None:
        """Save an image's class, or clear it with None."""
        rows = self._current()
        if image in rows:
            self._edit(rows[image], name or "")
        elif name or image in self._of_folders:
            before = self.disk.read(APP_TABLE) or b"image,class\n"
            added = {} if rows else self._of_folders
            end = line_end(before)
            lines = [
                _line(list(map(as_text, pair)), ",", end)
                for pair in (added | {image: name or ""}).items()
            ]
            self.disk.write(APP_TABLE, before.rstrip(b"\r\n") + (end + "".join(lines)).encode())

    def _edit(self, row: Row, name: str) -> None:
        table, (line, _) = row.table, row.table.rows[row.place]
        columns = csv_table.class_columns(self.source, table)
        lines = io.StringIO((self.disk.read(table.file) or b"").decode(), newline="").readlines()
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
        self.disk.write(table.file, "".join(lines).encode())


def _line(cells: list, separator: str, end: str) -> str:
    csv.writer(text := io.StringIO(), delimiter=separator).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + end
