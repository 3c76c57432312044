"""What the editor of each format offers."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from lightning_plants.core.images import Size
from lightning_plants.datamodules.formats.records import Thing


class Entry(NamedTuple):
    """One object of a label file."""

    thing: Thing  # in the pixels that the file's tool showed
    is_fixed: bool = False  # a painted mask or a circle: it can be renamed or deleted, not moved


class Document(ABC):
    """An editor of one image's objects, by their places in its file, valid until `content`."""

    entries: dict[int, Entry]
    seen: Size | None = None  # the picture's size, as the file has it

    @abstractmethod
    def rename(self, place: int, name: str) -> None: ...

    @abstractmethod
    def reshape(self, place: int, thing: Thing) -> None: ...

    @abstractmethod
    def remove(self, place: int) -> None: ...

    @abstractmethod
    def add(self, thing: Thing) -> None: ...

    @abstractmethod
    def content(self) -> bytes: ...


def json_like(content: Any, original: bytes | None) -> bytes:
    """JSON with the indentation, spacing, escapes and line ends of the original."""
    original = original or b'{\n  "": \xff}\n'
    indent = re.match(rb"[^{]*\{\r?\n([ \t]*)", original)
    is_tight = bool(re.match(rb"[^:]*:\S", original))
    comma = "," if indent or is_tight else ", "
    options: Any = {"indent": indent and indent[1].decode(), "ensure_ascii": original.isascii()}
    text = json.dumps(content, separators=(comma, ":" if is_tight else ": "), **options)
    text += "\n" if original.endswith(b"\n") else ""
    return text.replace("\n", line_end(original)).encode(errors="backslashreplace")


def line_end(content: bytes | None) -> str:
    """The line ending that a file uses."""
    return "\r\n" if b"\r\n" in (content or b"")[:4096] else "\n"
