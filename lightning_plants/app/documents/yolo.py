"""A YOLO label file, line by line."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from lightning_plants.app.documents.base import Document, Entry, line_end
from lightning_plants.core.images import Size
from lightning_plants.datamodules.formats import writing
from lightning_plants.datamodules.formats.records import Thing
from lightning_plants.datamodules.formats.yolo_rows import numbers_in, parse_row, row_text
from lightning_plants.datamodules.shapes import box_outline


class YoloDocument(Document):
    """A YOLO label file, edited line by line.

    `names` must hold every class that is written; others are known by their numbers.
    """

    def __init__(
        self, content: bytes | None, size: Size, names: Sequence[str], keypoints: bool
    ) -> None:
        self._size, self._names, self._end = size, names, line_end(content)
        self._keypoints = keypoints
        self._lines, self.entries = (content or b"").decode().splitlines(keepends=True), {}
        for place, line in enumerate(self._lines):
            if text := row_text(line.rstrip("\r\n")):
                try:
                    row = parse_row(text, keypoints)
                except ValueError as error:
                    raise ValueError(f"line {place + 1}: {error}") from None
                name = names[row.label] if row.label < len(names) else str(row.label)
                outlines = [] if row.outline is None else [row.outline * size]
                self.entries[place] = Entry(
                    Thing(name, list(np.multiply(row.box, size * 2)), outlines)
                )

    def rename(self, place: int, name: str) -> None:
        self._lines[place] = re.sub(
            r"\d+(\.0*)?", str(self._names.index(name)), self._lines[place], count=1
        )

    def reshape(self, place: int, thing: Thing) -> None:
        line = self._lines[place]
        label, *values = numbers_in(row_text(line.rstrip("\r\n")))
        extra = [] if thing.shape or self.entries[place].thing.shape else values[4:]
        words = [writing.yolo_line(thing, int(label), self._size), *(f"{x:.10g}" for x in extra)]
        rest = re.search(r"[ \t]*(#.*)?[\r\n]*\Z", line)
        self._lines[place] = " ".join(words) + (rest[0] if rest else "")

    def remove(self, place: int) -> None:
        self._lines[place] = ""

    def add(self, thing: Thing) -> None:
        last = next((line for line in reversed(self._lines) if line), "\n")
        line = writing.yolo_line(thing, self._names.index(thing.name), self._size)
        self._lines.append(("" if last[-1] in "\r\n" else self._end) + line + self._end)

    def content(self) -> bytes:
        """The file. Beside a polygon each box becomes one too, as other tools refuse a mix."""
        texts = {place: row_text(line.strip("\r\n")) for place, line in enumerate(self._lines)}
        rows = {place: parse_row(text, self._keypoints) for place, text in texts.items() if text}
        if any(row.outline is not None for row in rows.values()):
            for place, row in rows.items():
                if row.outline is None:
                    corners = Thing("_", list(row.box), [box_outline(row.box)])
                    line = writing.yolo_line(corners, row.label, (1, 1))
                    self._lines[place] = self._lines[place].replace(texts[place], line)
        return "".join(self._lines).encode()


def renumbered(content: bytes, numbers: Mapping[int, int]) -> bytes:
    """A label file in which some classes have other numbers."""
    return re.sub(
        rb"(?m)^((?:\xef\xbb\xbf)?[ \t]*)(\d+)",
        lambda row: row[1] + b"%d" % numbers[int(row[2])] if int(row[2]) in numbers else row[0],
        content,
    )
