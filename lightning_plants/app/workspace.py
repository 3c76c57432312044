"""A folder that is being labelled. Opening it reads no photo and writes nothing."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from lightning_plants.app import labels
from lightning_plants.app.disk import Disk
from lightning_plants.app.image_classes import ImageClasses
from lightning_plants.app.labels import Labels
from lightning_plants.app.stores import STORES, Store
from lightning_plants.core.errors import UserError, require, unknown_name
from lightning_plants.core.images import SUFFIXES, Header, read_header, value_span
from lightning_plants.core.samples import evenly
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.core.value_range import Span
from lightning_plants.datamodules.folder import suffix
from lightning_plants.datamodules.formats.choice import FORMATS, choose_format
from lightning_plants.datamodules.formats.csv_table import APP_TABLE
from lightning_plants.datamodules.formats.missing_labels import unfinished
from lightning_plants.datamodules.formats.progress import PROGRESS_FILE, Progress
from lightning_plants.datamodules.formats.records import needs_turning
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.formats.yolo_description import folder_of
from lightning_plants.datamodules.options import Options

DONE, TO_DO, NO_FILE = "d", "t", "n"  # the last counts as empty, in a set that seems finished
CHOICES = ("yolo", "voc", "labelme", "csv")  # for a folder that has no labels yet
_OPEN_VERSIONS = 256


class Conflict(UserError):
    """The labels have changed on disk since they were opened."""


def _version(part: bytes | None) -> str:
    return "none" if part is None else hashlib.sha256(part).hexdigest()[:20]


class Workspace:
    """The photos and labels of one folder. Its methods may be called from several threads."""

    def __init__(
        self, root: Path, format: str | None = None, class_column: str | None = None
    ) -> None:
        folder, description = folder_of(root.expanduser().absolute())
        self.source = source = Source(folder, Options(class_column=class_column), description)
        self.disk, self.photos, self._lock = Disk(folder), source.photos, threading.RLock()
        require(bool(self.photos), f"{folder} holds no images ({', '.join(sorted(SUFFIXES))}).")
        self.store: Store | None = None
        self.classes: ImageClasses | None = None
        self._opened: dict[tuple[str, str], bytes | None] = {}
        self.header = lru_cache(1024)(lambda name, _: read_header(self.disk.path(name)))
        saved = self.disk.read(PROGRESS_FILE)
        self._progress = None if saved is None else Progress.parse(saved)
        if format and format not in FORMATS:
            raise unknown_name("format", format, FORMATS)
        self.format = format or choose_format(source)
        self._open()

    def _open(self) -> None:
        if self.format in STORES:
            with self._naming(f"The {self.format} labels"):
                require(
                    self.format != "coco" or FORMATS["coco"].is_present(self.source),
                    f"There is no COCO file to add to. Choose from {', '.join(CHOICES)}.",
                )
                self.store = STORES[self.format](self.source, self.disk)
        elif self.format in ("csv", "folders"):
            self.classes = ImageClasses(self.source, self.disk, self.format == "folders")

    @cached_property
    def span(self) -> Span | None:
        """The values in some of the folder's deep photos, from which their one range follows."""
        lossless = [name for name in self.photos if suffix(name) in (".png", ".tif", ".tiff")]
        return Span.joined(map_ahead(value_span, map(self.disk.path, evenly(lossless, 32))))

    @property
    def may_choose(self) -> bool:
        """Whether the label format can still be chosen.

        Class folders do not settle it, as subfolders may be plots or days, and no classes.
        """
        is_begun = (self.store and self.store.labelled) or (
            self.format == "csv" and self._class_of()
        )
        return self.format in ("unlabelled", "folders", *CHOICES) and not is_begun

    def choose(self, format: str) -> None:
        """Set the label format of a folder that has no labels yet."""
        with self._lock:
            require(self.may_choose and format in CHOICES, "This folder's format is settled.")
            self.format, self.store, self.classes = format, None, None
            self._open()

    def _class_of(self) -> dict[str, str]:
        return self.classes.all() if self.classes else {}

    def names(self) -> list[str]:
        """The class names known so far."""
        with self._lock:
            return list(self.store.names) if self.store else sorted(set(self._class_of().values()))

    def survey(self) -> None:
        """Gather the classes that the label files use, which can take a while."""
        for name in list(self.store.labelled) if self.store and self.format != "yolo" else ():
            with suppress(UserError, OSError), self._naming(name), self._lock:
                assert self.store is not None
                entries = self.store.document(name, self.store.part(name), (1, 1)).entries
                self.store.declare([entry.thing.name for entry in entries.values()])

    def statuses(self) -> str:
        """A status letter for each photo: `DONE`, `TO_DO` or `NO_FILE`."""
        with self._lock:
            if not self.store:
                known = self._class_of()
                return "".join(DONE if name in known else TO_DO for name in self.photos)
            done = self.store.labelled | (self._progress.empty if self._progress else set())
            is_open = self._progress or self.store.lists_images or not done
            waiting = set(self.photos) if is_open else unfinished(self.photos, done)
            return "".join(
                DONE if name in done else TO_DO if name in waiting else NO_FILE
                for name in self.photos
            )

    def settle(self, are_empty: bool) -> None:
        """Record whether the photos that have no label file are empty, or still to do."""
        with self._lock:
            if self.store and not self.store.lists_images:
                rest = set(self.photos) - self.store.labelled
                empty = (
                    rest
                    if are_empty
                    else rest & (self._progress.empty if self._progress else set())
                )
                progress = Progress(rest - empty, empty)
                self.disk.write(PROGRESS_FILE, progress.content(), backs_up=False)
                self._progress = progress

    @contextmanager
    def _naming(self, file: str) -> Iterator[None]:
        try:
            yield
        except (
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
            IndexError,
            RecursionError,
        ) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UserError(f"{file} cannot be edited: {cause}. Correct it first.") from error

    def header_of(self, name: str) -> Header:
        return self.header(name, self.disk.stamp(name))

    def _document(self, name: str, part: bytes | None) -> tuple[Any, Header, bool]:
        assert self.store is not None
        header, file = self.header_of(name), self.store.file_of(name)
        with self._naming(file):
            document = self.store.document(name, part, header.size)
        return document, header, needs_turning(self.source, header, document.seen, name, file)

    def _part(self, name: str) -> bytes | None:
        if not self.store:
            return self._class_of().get(name, "").encode()
        with self._naming(self.store.file_of(name)):
            return self.store.part(name)

    def load(self, name: str, to_edit: bool = True) -> Labels:
        """A photo's labels. With `to_edit`, this version is remembered as a base for `save`."""
        with self._lock:
            version = _version(part := self._part(name))
            if not self.store:
                return Labels(label=(part or b"").decode() or None, base=version, version=version)
            if to_edit:
                self._opened.pop((name, version), None)
                self._opened[name, version] = part
                for oldest in list(self._opened)[:-_OPEN_VERSIONS]:
                    del self._opened[oldest]
            document, header, turns = self._document(name, part)
            objects = labels.shapes_in(document, header if turns else None)
            return Labels(objects=objects, base=version, version=version)

    def save(self, name: str, edited: Labels) -> str:
        """Save a photo's labels, and return their new version.

        The edits apply to the version that was opened, so that an object whose deletion is undone
        after a save comes back with all its fields.
        """
        with self._lock:
            require(
                bool(self.store or self.classes),
                f"The app writes {', '.join(STORES)} and csv labels, not {self.format}.",
            )
            version = _version(part := self._part(name))
            if version != edited.version and not edited.overwrite:
                raise Conflict(f"The labels of {name} have changed on disk since you opened them.")
            if self.classes:
                self.classes.set(name, edited.label)
                self.format = "csv" if self.disk.stamp(APP_TABLE) else self.format
            else:
                if (name, edited.base) not in self._opened and edited.base != version:
                    edited = Labels(
                        objects=[s.model_copy(update={"id": None}) for s in edited.objects]
                    )
                self._save_objects(
                    name, self._opened.get((name, edited.base), part), edited, part is None
                )
            return _version(self._part(name))

    def _save_objects(self, name: str, base: bytes | None, edited: Labels, is_new: bool) -> None:
        store = self.store
        assert store is not None
        require(
            store.has_outlines or not any(shape.outlines for shape in edited.objects),
            f"The {self.format} format holds boxes, and no outlines.",
        )
        store.declare([shape.name for shape in edited.objects if shape.name])
        document, header, turns = self._document(name, base)
        unchanged = document.content()
        labels.apply(edited.objects, document, header, turns)
        content = document.content()
        # Progress is saved first, or a kill would leave the other photos counted as empty.
        if is_new and not self._progress:
            self.settle(are_empty=False)
        store.write(name, base if base is not None and content == unchanged else content)
        store.labelled.add(name)
        if self._progress:
            self.settle(are_empty=False)
