"""Where each image's objects are kept in a folder: a file for each, or in COCO files."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections import Counter

from lightning_plants.app.disk import Disk
from lightning_plants.app.documents import yolo
from lightning_plants.app.documents.base import Document
from lightning_plants.app.documents.coco import CocoDocument, CocoFile
from lightning_plants.app.documents.labelme import LabelmeDocument
from lightning_plants.app.documents.voc import VocDocument
from lightning_plants.core.errors import require
from lightning_plants.core.images import Size
from lightning_plants.datamodules.folder import parent, stem
from lightning_plants.datamodules.formats import coco, writing
from lightning_plants.datamodules.formats.class_names import is_class_list, listed_classes
from lightning_plants.datamodules.formats.layout import fold, pair
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.formats.yolo import label_files
from lightning_plants.datamodules.formats.yolo_description import describe


class Store(ABC):
    """Reads and writes the objects of a folder's images, in one label format.

    An image's `part` is its labels as stored, by which a change on disk shows.
    """

    has_outlines = True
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

    def write(self, image: str, part: bytes) -> None:
        self.disk.write(self.file_of(image), part)

    def declare(self, names: list[str]) -> None:
        """Make sure that these classes can be written."""
        self.names += [name for name in dict.fromkeys(names) if name not in self.names]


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
        return (listed_classes(self.source) or ("", []))[1]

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

    def write(self, image: str, part: bytes) -> None:
        require(
            self._stems[parent(image), fold(stem(image))] == 1
            and not is_class_list(self.file_of(image)),
            f"{self.file_of(image)} would not be the labels of {image} alone. Rename the photo.",
        )
        super().write(image, part)


class VocStore(FileEach):
    ending, has_outlines, usual_folders = ".xml", False, (("JPEGImages", "Annotations"),)

    def document(self, image: str, part: bytes | None, size: Size) -> Document:
        return VocDocument(part, self.file_of(image), image, size)


class LabelmeStore(FileEach):
    ending = ".json"

    def document(self, image: str, part: bytes | None, size: Size) -> Document:
        image_path = os.path.relpath(image, parent(self.file_of(image)) or ".")
        return LabelmeDocument(part, image_path, size)


class YoloStore(FileEach):
    ending, usual_folders = ".txt", (("images", "labels"),)

    def _listed_names(self) -> list[str]:
        self._description = describe(self.source)
        self._known = len(names := list(self._description.names or ()))
        self._stamp = self.disk.stamp(self._description.file or writing.CLASS_LIST)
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
            stated = self._description.file or writing.CLASS_LIST
            require(
                self.disk.stamp(stated) == self._stamp,
                f"{stated} has changed on disk, perhaps in its numbers. Start the app again.",
            )
            file = yolo.names_file(stated, self.disk.read(stated) or b"")
            file = file if file in self.source.files else stated
            self.disk.write(
                file, yolo.with_names(file, self.disk.read(file), self.names + new, self._known)
            )
            self.names += new
            self._known, self._stamp = len(self.names), self.disk.stamp(stated)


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
        self.labelled, self._first = set(self._files), files[0]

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
        return self._files.get(image) or self._neighbours.get(parent(image), (self._first,))[0]

    def part(self, image: str) -> bytes | None:
        file, images = self._file(self.file_of(image))
        return file.part(images[image]) if image in images else None

    def document(self, image: str, part: bytes | None, size: Size) -> Document:
        folder = self._neighbours.get(parent(image), ("", parent(image)))[1]
        written = posixpath.join(folder, posixpath.basename(image))
        return CocoDocument(part, self._file(self.file_of(image))[0], written, size)

    def write(self, image: str, part: bytes) -> None:
        name = self.file_of(image)
        try:
            self.disk.write(name, self._file(name)[0].with_part(part))
        finally:
            del self._open[name]


STORES: dict[str, type[Store]] = {
    "yolo": YoloStore,
    "voc": VocStore,
    "coco": CocoStore,
    "labelme": LabelmeStore,
}
