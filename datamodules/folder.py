"""One look at a user's folder: which files it holds, and what is wrong with them."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from lightning_plants.core.errors import UserError
from lightning_plants.core.images import SUFFIXES
from lightning_plants.core.system.files import RESULTS_MARK, encoding_of

MAX_ANNOTATION_BYTES = 1 << 30
MAX_YAML_BYTES = 8 << 20
_MAX_LISTED_FAULTS = 1000
_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_RAW_PICTURES = (".dng", ".cr2", ".cr3", ".nef", ".arw")
_OTHER_PICTURES = (".gif", ".avif", ".jp2", ".jxl", ".ppm", ".pgm", ".psd", *_RAW_PICTURES)

Stamp = tuple[int, int]  # a file's size and modification time


class Fault(UserError):
    """Something wrong with one file; reading goes on, to find the rest."""


def stem(name: str) -> str:
    return posixpath.splitext(name.rpartition("/")[2])[0]


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def parent(name: str) -> str:
    return name.rpartition("/")[0]


def is_image(name: str) -> bool:
    return suffix(name) in SUFFIXES


def parse_yaml(name: str, content: str) -> Any:
    """Parse YAML to lists, mappings and strings only, so that a class `no` or `1.10` stays text."""
    try:
        return yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise Fault(f"{name}: not valid YAML ({' '.join(str(error).split())}).") from error


class Folder:
    """The files under a root, by their names relative to it, and the notes taken on them."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            cause = "is not a folder" if root.exists() else "does not exist"
            raise UserError(f"{root} {cause}. Give the folder that holds your images and labels.")
        self.root = root
        self.out_of_reach: dict[str, str] = {}  # subfolders and links, with the cause
        self.notes: dict[str, list[str]] = {}
        self.files: dict[str, Stamp] = dict(sorted(self._walk(root, "", {root.resolve()})))
        self.faults = list(self.out_of_reach.values())
        self._by_suffix: dict[str, list[str]] = defaultdict(list)
        for name in self.files:
            self._by_suffix[suffix(name)].append(name)

    def _walk(self, path: Path, prefix: str, ancestors: set[Path]) -> Iterator[tuple[str, Stamp]]:
        try:
            entries = list(os.scandir(path))
        except OSError as error:
            self.out_of_reach[prefix] = f"{path}: cannot be listed ({error.strerror})."
            return
        names = {entry.name for entry in entries}
        if prefix and ({"config.yaml", "split.json"} <= names or RESULTS_MARK in names):
            return  # run folders and predictions must not be read as photos or labels
        for entry in entries:
            name, hidden = prefix + entry.name, entry.name.startswith(".")
            if entry.is_dir():
                real = Path(entry).resolve()
                if not (hidden or entry.name in _CLUTTER or real in ancestors):
                    yield from self._walk(Path(entry), f"{name}/", ancestors | {real})
            elif hidden and not re.fullmatch(r"\.[^_].*\.json", entry.name):
                continue  # browsers turn Roboflow's `_annotations.coco.json` into a dot file
            elif entry.is_file():
                status = entry.stat()
                yield name, (status.st_size, status.st_mtime_ns)
            elif suffix(name) in {*SUFFIXES, ".txt", ".xml", ".json"}:
                self.out_of_reach[name] = f"{name}: a link to a file that is not there. Restore it."

    def named(self, *suffixes: str) -> list[str]:
        """The files that end in one of these lower-case suffixes, in any case."""
        return sorted(name for ending in suffixes for name in self._by_suffix.get(ending, ()))

    @cached_property
    def images(self) -> list[str]:
        return self.named(*SUFFIXES)

    def bytes(self, name: str, limit: int = MAX_ANNOTATION_BYTES) -> bytes:
        """The content of an annotation file."""
        if name in self.files and self.files[name][0] > limit:
            raise Fault(f"{name}: larger than the limit of {limit >> 20} MiB. Split it up.")
        try:
            return (self.root / name).read_bytes()
        except OSError as error:
            raise Fault(f"{name}: cannot be read ({error.strerror}).") from error

    def text(self, name: str, limit: int = MAX_ANNOTATION_BYTES) -> str:
        content = self.bytes(name, limit)
        try:
            return content.decode(encoding_of(content))
        except UnicodeError as error:
            raise Fault(f"{name}: not text. Save it again as UTF-8.") from error

    def yaml(self, name: str) -> Any:
        return parse_yaml(name, self.text(name, MAX_YAML_BYTES))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Note a refusal that the block raises, and go on after the block."""
        try:
            yield
        except UserError as error:
            self.faults.append(str(error))

    def warn(self, what: str, where: str) -> None:
        """Note something that does not stop reading. Notes of one kind make one warning."""
        self.notes.setdefault(what, []).append(where)

    def note_other_pictures(self) -> None:
        """Warn of pictures in formats that are not read."""
        for name in self.named(*_OTHER_PICTURES):
            self.warn("Pictures in formats that are not read were passed over", name)

    def refuse_if_faulty(self) -> None:
        """Raise one UserError that lists the faults noted so far, if there are any."""
        if faults := list(dict.fromkeys(self.faults)):
            lines = faults[:_MAX_LISTED_FAULTS]
            if len(faults) > len(lines):
                lines.append(f"and {len(faults) - len(lines)} more")
            count = f"{len(faults)} fault{'s' if len(faults) > 1 else ''}"
            raise UserError("\n  ".join([f"{self.root} has {count}:", *lines]))
