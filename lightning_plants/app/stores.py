"""Where each image's objects are kept in a folder: a file for each, or in COCO files."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lightning_plants.app.disk import Disk
from lightning_plants.app.documents import class_lists, yolo
from lightning_plants.app.documents.base import Document
from lightning_plants.app.documents.coco import CocoDocument, CocoFile
from lightning_plants.app.documents.labelme import LabelmeDocument
from lightning_plants.app.documents.voc import VocDocument
from lightning_plants.core.errors import require
from lightning_plants.core.images import Size
from lightning_plants.datamodules.folder import parent, stem
from lightning_plants.datamodules.formats import coco, writing
from lightning_plants.datamodules.formats.class_names import is_class_list, listed_objects, tidy
from lightning_plants.datamodules.formats.layout import fold, pair
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.formats.yolo import label_files
from lightning_plants.datamodules.formats.yolo_description import describe


class Store(ABC):
    """Reads and writes the objects of a folder's images, in one label format.

    An image's `part` is its labels as stored, by which a change on disk shows.
    """

    has_outlines, has_points = True, False
    lists_images = False  # whether an image that it lacks is left out of training anyway
    names: list[str]
    labelled: set[str]

    def __init__(self, source: Source, disk: Disk) -> None:
        self.source, self.disk = source, disk

    @abstractmethod
    def file_of(self, image: str) -> str: ...

    @abstractmethod
    def document(self, image: str, part: bytes | None, size: Size) -> Document: ...

    def part(self, image: str) -> bytes | None:
        return self.disk.read(self.file_of(image))

    @abstractmethod
    def write(self, parts: Mapping[str, bytes | None]) -> None:
        """Store these images' parts. None makes an image unlabelled."""

    def declare(self, names: list[str]) -> None:
        """Make sure that these classes can be written."""
        self.names += [name for name in dict.fromkeys(names) if name not in self.names]

    @abstractmethod
    def rename(self, old: str, new: str) -> None:
        """Give a class a name that no other has, wherever the folder declares it."""

    @abstractmethod
    def retire(self, name: str) -> dict[str, Any]:
        """Stop declaring a class that no object has. Returns its place in each file that did."""

    @abstractmethod
    def reinstate(self, name: str, places: Mapping[str, Any]) -> None: ...


class FileEach(Store):
    """A store with one label file for each image.

    A new file goes where the others of its folder are, or else beside its photo.
    """

    ending: str
    usual_folders: tuple[tuple[str, str], ...] = ()

    def __init__(self, source: Source, disk: Disk) -> None:
        super().__init__(source, disk)
        files = label_files(source) if self.ending == ".txt" else source.named(self.ending)
        self._files = pair(source, files, source.photos)
        self._homes = {parent(image): parent(file) for image, file in self._files.items()}
        self._stems = Counter((parent(image), fold(stem(image))) for image in source.photos)
        self.labelled, self.names = set(self._files), self._listed_names()

    def _listed_names(self) -> list[str]:
        return listed_objects(self.source)

    def file_of(self, image: str) -> str:
        if image in self._files:
            return self._files[image]
        parts = parent(image).split("/")
        for photos, labels in self.usual_folders:
            if photos in parts and not any(key == home for key, home in self._homes.items()):
                parts[len(parts) - 1 - parts[::-1].index(photos)] = labels
        return posixpath.join(
            self._homes.get(parent(image), "/".join(parts)), stem(image) + self.ending
        )

    def write(self, parts: Mapping[str, bytes | None]) -> None:
        for image, part in parts.items():
            file = self.file_of(image)
            require(
                self._stems[parent(image), fold(stem(image))] == 1 and not is_class_list(file),
                f"{file} would not be the labels of {image} alone. Rename the photo.",
            )
            if part is None:
                self.disk.remove(file)
            else:
                self.disk.write(file, part)

    def _lists(self) -> Iterator[tuple[str, list[str]]]:
        """Each file that lists classes, with its names."""
        for file in filter(is_class_list, self.source.files):
            yield file, class_lists.names_in(self.disk.read(file))

    def _relist(self, file: str, names: list[str]) -> None:
        self.disk.write(file, class_lists.with_names(file, self.disk.read(file), names))

    def rename(self, old: str, new: str) -> None:
        self.names[:] = [new if name == old else name for name in self.names]
        for file, names in self._lists():
            self._relist(file, [new if name == old else name for name in names])

    def retire(self, name: str) -> dict[str, Any]:
        self.names[:], places = [other for other in self.names if other != name], {}
        for file, names in self._lists():
            if name in names:
                places[file] = names.index(name)
                self._relist(file, [other for other in names if other != name])
        return places

    def reinstate(self, name: str, places: Mapping[str, Any]) -> None:
        for file, names in self._lists():
            if file in places and name not in names:
                self._relist(file, [*names[: places[file]], name, *names[places[file] :]])


class VocStore(FileEach):
    ending, has_outlines, usual_folders = ".xml", False, (("JPEGImages", "Annotations"),)

    def document(self, image: str, part: bytes | None, size: Size) -> Document:
        return VocDocument(part, self.file_of(image), image, size)


class LabelmeStore(FileEach):
    ending, has_points = ".json", True

    def document(self, image: str, part: bytes | None, size: Size) -> Document:
        image_path = os.path.relpath(image, parent(self.file_of(image)) or ".")
        return LabelmeDocument(part, image_path, size)


class YoloStore(FileEach):
    ending, usual_folders = ".txt", (("images", "labels"),)

    def _listed_names(self) -> list[str]:
        self._description = describe(self.source)
        names, stated = list(self._description.names or ()), self._description.file
        self._list = class_lists.names_file(stated, self.source) if stated else writing.CLASS_LIST
        self._stamp = self.disk.stamp(self._list)
        if not names:  # its classes are numbers, and a new one must come after them all
            lines = (
                line.split() for i in self._files for line in (self.part(i) or b"").splitlines()
            )
            numbers = [
                int(words[0])
                for words in lines
                if words and words[0].isdigit() and len(words[0]) < 6
            ]
            return list(map(str, range(1 + max(numbers, default=-1))))
        return names

    def document(self, image: str, part: bytes | None, size: Size) -> Document:
        return yolo.YoloDocument(part, size, self.names, self._description.has_keypoints)

    def declare(self, names: list[str]) -> None:
        if new := [name for name in dict.fromkeys(names) if name not in self.names]:
            self._set_names(self.names + new)

    def _set_names(self, names: list[str]) -> None:
        """Write the list that counts, and the others that agree with it."""
        require(
            self.disk.stamp(self._list) == self._stamp,
            f"{self._list} has changed on disk, perhaps in its numbers. Start the app again.",
        )
        alike = [file for file, own in self._lists() if own and own == self.names[: len(own)]]
        for file in dict.fromkeys([self._list, *alike]):
            self._relist(file, names)
        self.names[:], self._stamp = names, self.disk.stamp(self._list)

    def rename(self, old: str, new: str) -> None:
        if old in self.names:
            self._set_names([new if name == old else name for name in self.names])

    def retire(self, name: str) -> dict[str, Any]:
        """The last class takes its number, so that no other class's files change."""
        if name not in self.names or len(self.names) == 1:
            return {}
        self._swap(place := self.names.index(name), len(self.names) - 1)
        self._set_names(self.names[:-1])
        return {self._list: place}

    def reinstate(self, name: str, places: Mapping[str, Any]) -> None:
        self.declare([name])
        if (place := places.get(self._list, len(self.names))) < len(self.names):
            self._swap(self.names.index(name), place)

    def _swap(self, unused: int, used: int) -> None:
        """Exchange two classes' numbers. A kill leaves two names to merge, and no wrong label."""
        if unused == used:
            return
        spare, name = self.names[unused], self.names[used]
        self.rename(spare, moved := f"{name} (moved)")
        for file in {*self._files.values(), *map(self.file_of, self.labelled)}:
            if content := self.disk.read(file):
                self.disk.write(file, yolo.renumbered(content, {used: unused}))
        self._set_names([{name: spare, moved: name}.get(own, own) for own in self.names])


class CocoStore(Store):
    """A store of COCO files. An image that no file lists joins the file of its neighbours."""

    lists_images = True

    def __init__(self, source: Source, disk: Disk) -> None:
        super().__init__(source, disk)
        self._open: dict[str, tuple[object, CocoFile, dict[str, dict]]] = {}
        self._files: dict[str, str] = {}
        self._neighbours: dict[str, tuple[str, str]] = {}  # by folder: a file, and how it writes it
        self.names = []
        for name in reversed(files := coco.annotation_files(source)):
            file, images = self._file(name)
            self._files |= dict.fromkeys(images, name)
            for image, entry in images.items():
                self._neighbours[parent(image)] = name, parent(str(entry["file_name"]))
            self.names[:0] = [n for n in coco.class_names(file.content) if n not in self.names]
        self.labelled, self._all = set(self._files), files

    def _file(self, name: str) -> tuple[CocoFile, dict[str, dict]]:
        stamp = self.disk.stamp(name)
        if name not in self._open or self._open[name][0] != stamp:
            file = CocoFile(self.disk.read(name) or b"")
            matches = (
                (self.source.index.find(str(i["file_name"]), name), i)
                for i in file.content["images"]
            )
            images = {paths[0]: entry for paths, entry in matches if len(paths) == 1}
            self._open[name] = stamp, file, images
        return self._open[name][1:]

    def file_of(self, image: str) -> str:
        return self._files.get(image) or self._neighbours.get(parent(image), self._all)[0]

    def part(self, image: str) -> bytes | None:
        file, images = self._file(self.file_of(image))
        return file.part(images[image]) if image in images else None

    def document(self, image: str, part: bytes | None, size: Size) -> Document:
        folder = self._neighbours.get(parent(image), ("", parent(image)))[1]
        written = posixpath.join(folder, posixpath.basename(image))
        return CocoDocument(part, self._file(self.file_of(image))[0], written, size)

    @contextmanager
    def _editing(self, name: str) -> Iterator[tuple[CocoFile, dict[str, dict]]]:
        try:
            yield (opened := self._file(name))
            self.disk.write(name, opened[0].text())
        finally:
            self._open.pop(name, None)

    def write(self, parts: Mapping[str, bytes | None]) -> None:
        by_file = defaultdict(list)
        for image in parts:
            by_file[self.file_of(image)].append(image)
        for name, images in by_file.items():
            with self._editing(name) as (file, listed):
                file.replace([(listed.get(image), parts[image]) for image in images])

    def _declaring(self, class_name: str) -> list[str]:
        return [name for name in self._all if class_name in self._file(name)[0].names.values()]

    def rename(self, old: str, new: str) -> None:
        self.names[:] = [new if name == old else name for name in self.names]
        for name in self._declaring(old):
            with self._editing(name) as (file, _):
                for category in file.content["categories"]:
                    keys = (
                        key for key in ("name", "supercategory") if tidy(category.get(key)) == old
                    )
                    category |= dict.fromkeys(keys, new)

    def retire(self, name: str) -> dict[str, Any]:
        self.names[:], places = [other for other in self.names if other != name], {}
        for file_name in self._declaring(name):
            with self._editing(file_name) as (file, _):
                categories = file.content["categories"]
                used = {coco.id_key(x["category_id"]) for x in file.content["annotations"]}
                places[file_name] = [
                    (place, own)
                    for place, own in enumerate(categories)
                    if tidy(own["name"]) == name and coco.id_key(own["id"]) not in used
                ]
                for place, _ in reversed(places[file_name]):
                    del categories[place]
        return places

    def reinstate(self, name: str, places: Mapping[str, Any]) -> None:
        for file_name, categories in places.items():
            with self._editing(file_name) as (file, _):
                for place, category in categories:
                    if coco.id_key(category["id"]) not in file.names:
                        file.content["categories"].insert(place, category)


STORES: dict[str, type[Store]] = {
    "yolo": YoloStore,
    "voc": VocStore,
    "coco": CocoStore,
    "labelme": LabelmeStore,
}
