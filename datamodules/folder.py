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

from lightning_plants.core.errors import UserError, plural
from lightning_plants.core.images import SUFFIXES
from lightning_plants.core.system.files import RESULTS_MARK, encoding_of

MAX_ANNOTATION_BYTES = 1 << 30
MAX_YAML_BYTES = 8 << 20
_MAX_LISTED_FAULTS, _OF_A_KIND = 100, 10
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


def _loops(folder: Path, ancestors: set[Path]) -> bool:
    """Whether a linked folder is one that is being walked, or holds one."""
    return any(ancestor.is_relative_to(folder) for ancestor in ancestors)


def _kind_of(fault: str) -> str:
    """What faults that differ only in their files, places and values have in common."""
    return " ".join(re.findall(r"(?<![\w./'-])[a-z]+(?![\w/'-]|\.\w)", fault))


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
            is_link = entry.is_symlink()  # whose own tests raise if it leads back to itself
            if Path(entry).is_dir() if is_link else entry.is_dir():
                real = Path(entry).resolve()
                if not (hidden or entry.name in _CLUTTER or _loops(real, ancestors)):
                    yield from self._walk(Path(entry), f"{name}/", ancestors | {real})
            elif hidden and not re.fullmatch(r"\.[^_].*\.json", entry.name):
                continue  # browsers turn Roboflow's `_annotations.coco.json` into a dot file
            elif Path(entry).is_file() if is_link else entry.is_file():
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

    def refuse_if_faulty(self, hint: str = "") -> None:
        """Raise one UserError with a few of each kind of the faults so far, if there are any."""
        if faults := list(dict.fromkeys(self.faults)):
            by_kind = defaultdict(list)
            for fault in faults:
                by_kind[_kind_of(fault)].append(fault)
            lines = []
            for alike in by_kind.values():
                lines += alike[:_OF_A_KIND]
                lines += (
                    [f"and {len(alike) - _OF_A_KIND} more like it"] if alike[_OF_A_KIND:] else []
                )
            if len(lines) > _MAX_LISTED_FAULTS:
                lines[_MAX_LISTED_FAULTS:] = ["and more of other kinds"]
            listed = "\n  ".join([f"{self.root} has {plural(len(faults), 'fault')}:", *lines])
            raise UserError(f"{listed}\n{hint}".rstrip())
