"""What the editor of each format offers."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from lightning_plants.core.images import Size
from lightning_plants.datamodules.formats.records import Thing


class Entry(NamedTuple):
    thing: Thing  # in the pixels that the file's tool showed
    is_fixed: bool = False  # a painted mask or a circle: it can be renamed or deleted, not moved


class Document(ABC):
    """One image's objects, by their places in its file. The places hold until `content`."""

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
    text += "\n" * original.endswith(b"\n")
    return text.replace("\n", line_end(original)).encode(errors="backslashreplace")


def line_end(content: bytes | None) -> str:
    return "\r\n" if b"\r\n" in (content or b"")[:4096] else "\n"
