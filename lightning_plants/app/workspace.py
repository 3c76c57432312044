"""A folder that is being labelled. Opening it reads no photo and writes nothing."""

import hashlib
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from lightning_plants.app import labels
from lightning_plants.app.disk import Disk
from lightning_plants.app.image_classes import ImageClasses
from lightning_plants.app.journal import Journal
from lightning_plants.app.labels import Labels
from lightning_plants.app.stores import STORES, Store
from lightning_plants.core.errors import UserError, require, unknown_name
from lightning_plants.core.images import SUFFIXES, Header, read_header, value_span
from lightning_plants.core.samples import evenly
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.core.value_range import Span
from lightning_plants.datamodules.folder import suffix
from lightning_plants.datamodules.formats import csv_table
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


class Conflict(UserError):
    """The labels have changed since they were opened."""


def _version(part: bytes | None) -> str:
    return "none" if part is None else hashlib.sha256(part).hexdigest()[:20]


def holds(format: str) -> dict[str, bool]:
    """The kinds of label that the app can write in a format."""
    store = STORES.get(format)
    return {
        "classes": format in ("csv", "folders"),
        "objects": bool(store),
        "outlines": bool(store and store.has_outlines),
        "points": bool(store and store.has_points),
    }


def check_holds(format: str, edited: Labels) -> None:
    """Refuse labels of a kind that a format cannot hold."""
    held = holds(format)
    require(any(held.values()), f"The app writes {', '.join(STORES)} and csv labels, not {format}.")
    has = {
        "classes": edited.label,
        "objects": edited.objects,
        "outlines": any(shape.outlines for shape in edited.objects),
        "points": any(shape.id is None and shape.is_point for shape in edited.objects),
    }
    for kind in has:
        what = "classes of whole images" if kind == "classes" else kind
        require(held[kind] or not has[kind], f"The {format} format holds no {what}.")


class Workspace:
    """The photos and labels of one folder. Its methods may be called from several threads."""

    def __init__(
        self, root: Path, format: str | None = None, class_column: str | None = None
    ) -> None:
        folder, description = folder_of(root.expanduser().absolute())
        self.source = source = Source(folder, Options(class_column=class_column), description)
        self.disk, self.photos, self.lock = Disk(folder), source.photos, threading.RLock()
        require(bool(self.photos), f"{folder} holds no images ({', '.join(sorted(SUFFIXES))}).")
        self.root, self.journal = root.expanduser().absolute(), Journal(self.disk.root)
        self.journal.start_anew_unless_of({name: source.files[name][0] for name in self.photos})
        self.store: Store | None = None
        self.classes: ImageClasses | None = None
        self.notes: list[str] = []  # tables that name the photos, and are left alone
        self.header = lru_cache(1024)(lambda name, _: read_header(self.disk.path(name)))
        saved = self.disk.read(PROGRESS_FILE)
        self._progress = Progress(None, set(), {}) if saved is None else Progress.parse(saved)
        self._statuses: str | None = None
        if format and format not in FORMATS:
            raise unknown_name("format", format, FORMATS)
        self.format = format or self._found_format()
        self._open()
        if not format and self.may_choose and (chosen := self.journal.setting("format")):
            self.choose(chosen)

    def _found_format(self) -> str:
        """The format of the folder's labels. A table of a user's notes is none."""
        source = self.source
        if csv_table.is_present(source) and not any(FORMATS[x].is_present(source) for x in STORES):
            classes = ImageClasses(source, self.disk, False)
            if not classes.has_table and not any(t.box_columns() for t in csv_table.tables(source)):
                unread = (x for x in FORMATS if x != "csv" and FORMATS[x].is_present(source))
                if (found := next(unread)) in ("folders", "unlabelled"):
                    self.notes = classes.notes
                return found
        return choose_format(source)

    def _open(self) -> None:
        if self.format in STORES:
            with self._naming(f"The {self.format} labels"):
                require(
                    self.format != "coco" or FORMATS["coco"].is_present(self.source),
                    f"There is no COCO file to add to. Choose from {', '.join(CHOICES)}.",
                )
                self.store = STORES[self.format](self.source, self.disk)
        elif holds(self.format)["classes"]:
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
        with self.lock:
            require(self.may_choose and format in CHOICES, "This folder's format is settled.")
            self.format, self.store, self.classes, self._statuses = format, None, None, None
            self._open()
            self.journal.set("format", format)

    def file_of(self, name: str) -> str | None:
        """The file that a photo's labels are written to."""
        with self.lock:
            return holder.file_of(name) if (holder := self.store or self.classes) else None

    def _class_of(self) -> dict[str, str]:
        return self.classes.all() if self.classes else {}

    def names(self) -> list[str]:
        """The class names known so far."""
        with self.lock:
            return list(self.store.names) if self.store else sorted(set(self._class_of().values()))

    def survey(self) -> None:
        """Gather the classes that the label files use, which can take a while."""
        for name in sorted(self.store.labelled) if self.store and self.format != "yolo" else ():
            with suppress(UserError, OSError), self._naming(name), self.lock:
                assert self.store is not None
                entries = self.store.document(name, self.store.part(name), (1, 1)).entries
                self.store.declare([entry.thing.name for entry in entries.values()])

    def statuses(self) -> str:
        """A status letter for each photo: `DONE`, `TO_DO` or `NO_FILE`."""
        with self.lock:
            if not self.store:
                known = self._class_of()
                return "".join(DONE if name in known else TO_DO for name in self.photos)
            if self._statuses is None:
                done, progress = self.store.labelled | self._progress.empty, self._progress
                is_open = progress.to_do is not None or self.store.lists_images or not done
                waiting = set(self.photos) if is_open else unfinished(self.photos, done)
                self._statuses = "".join(
                    DONE if name in done else TO_DO if name in waiting else NO_FILE
                    for name in self.photos
                )
            return self._statuses

    def settle(self, are_empty: bool) -> None:
        """Record whether the photos that have no label file are empty, or still to do."""
        with self.lock:
            if self.store and not self.store.lists_images:
                rest = set(self.photos) - self.store.labelled
                empty = self._progress.empty | rest if are_empty else self._progress.empty
                self._record(self._progress._replace(to_do=rest - empty, empty=empty))

    def _record(self, progress: Progress) -> None:
        if progress != self._progress:
            self.disk.write(PROGRESS_FILE, progress.content(), backs_up=False)
        self._progress, self._statuses = progress, None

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

    def version(self, name: str) -> str:
        """A hash of a photo's labels as they are stored."""
        with self.lock:
            return _version(self._part(name))

    def load(self, name: str, to_edit: bool = True) -> Labels:
        """A photo's labels. With `to_edit`, this version is remembered as a base for `save`."""
        with self.lock:
            version = _version(part := self._part(name))
            assisted = self._progress.assisted.get(name, 0)
            if not self.store:
                label = (part or b"").decode() or None
                return Labels(label=label, assisted=bool(assisted), is_done=False, base=version)
            if to_edit and part is not None:
                self.journal.keep_base(version, part)
            document, header, turns = self._document(name, part)
            objects = labels.shapes_in(document, header if turns else None)
            for shape in objects[::-1][:assisted]:  # only their number is recorded
                shape.assisted = True
            return Labels(objects=objects, is_done=part is not None, base=version)

    def save(self, edited: Mapping[str, Labels]) -> None:
        """Save these photos' labels.

        The edits apply to the version that was opened, so that an object whose deletion is undone
        after a save comes back with all its fields.
        """
        with self.lock:
            assisted = dict(self._progress.assisted)
            for name, own in edited.items():
                check_holds(self.format, own)
                count = sum(x.assisted for x in own.objects) + bool(own.label and own.assisted)
                assisted[name] = count
            progress = self._progress._replace(assisted={k: n for k, n in assisted.items() if n})
            if self.classes:
                self.classes.set({name: own.label for name, own in edited.items()})
                self.format = "csv" if self.disk.stamp(APP_TABLE) else self.format
                self._record(progress)
            elif self.store:
                self._save_objects(self.store, edited, progress)

    def _save_objects(self, store: Store, edited: Mapping[str, Labels], progress: Progress) -> None:
        store.declare([name for own in edited.values() for name in own.names if name])
        parts = {name: self._edited_part(name, own) for name, own in edited.items()}
        done = {name for name, part in parts.items() if part is not None}
        # Progress begins first, or a kill would leave the other photos counted as empty.
        if done - store.labelled and self._progress.to_do is None:
            self.settle(are_empty=False)
        store.write({name: part for name, part in parts.items() if part != self._part(name)})
        store.labelled = (store.labelled - parts.keys()) | done
        if self._progress.to_do is not None:
            progress = progress._replace(to_do=set(self.photos) - store.labelled - progress.empty)
        self._record(progress)

    def _edited_part(self, name: str, edited: Labels) -> bytes | None:
        if not (edited.objects or edited.is_done):
            return None
        base, shapes = self.journal.base(edited.base), edited.objects
        if _version(base) != edited.base:
            base = self._part(name)
        if _version(base) != edited.base:  # so the ids mean nothing
            shapes = [shape.model_copy(update={"id": None}) for shape in shapes]
        document, header, turns = self._document(name, base)
        unchanged = document.content()
        labels.apply(shapes, document, header, turns)
        content = document.content()
        return base if base is not None and content == unchanged else content
