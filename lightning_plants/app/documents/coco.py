"""A COCO file, and one image's annotations in it."""

import json
from collections import defaultdict
from typing import Any

from lightning_plants.app.documents.base import Document, Entry, json_like
from lightning_plants.core.images import Size
from lightning_plants.datamodules.formats import coco, writing
from lightning_plants.datamodules.formats.class_names import tidy
from lightning_plants.datamodules.formats.records import Thing, recorded_size


class CocoFile:
    """A parsed COCO file, which is read and replaced one image's part at a time."""

    def __init__(self, content: bytes) -> None:
        self._original, self.content = content, json.loads(content)
        self.content.setdefault("annotations", [])
        self.annotations: dict[str, list[Any]] = defaultdict(list)  # by image
        for annotation in self.content["annotations"]:
            self.annotations[coco.id_key(annotation["image_id"])].append(annotation)
        self.names = {coco.id_key(c["id"]): tidy(c["name"]) for c in self.content["categories"]}

    def free_id(self, kind: str) -> int:
        """An unused id among the `kind`: images, annotations or categories."""
        keys = (coco.id_key(item.get("id")) for item in self.content[kind])
        return 1 + max((int(key) for key in keys if key.isdecimal()), default=0)

    def category(self, name: str) -> Any:
        """The id of a category, which is added if it is new.

        The last match counts: Roboflow's first category, the parent, may share a real one's name.
        """
        categories = self.content["categories"]
        if name not in self.names.values():
            categories += writing.coco_categories([name], self.free_id("categories"))
            self.names[str(categories[-1]["id"])] = name
        return next(c["id"] for c in reversed(categories) if tidy(c["name"]) == name)

    def part(self, image: dict[str, Any]) -> bytes:
        """An image's entry and its annotations, as JSON."""
        return json.dumps([image, self.annotations[coco.id_key(image["id"])]]).encode()

    def with_part(self, part: bytes) -> bytes:
        """The whole file with one image's part replaced. Annotations that stay keep their order."""
        image, annotations = json.loads(part)
        key, images = coco.id_key(image["id"]), self.content["images"]
        if all(coco.id_key(listed["id"]) != key for listed in images):
            images.append(image)
        old, merged = {id(ann) for ann in self.annotations[key]}, []
        taken = {ann.get("id") for ann in self.content["annotations"] if id(ann) not in old}
        old_ids = [ann.get("id") for ann in self.annotations[key]]
        next_id = self.free_id("annotations")
        waiting: dict[Any, list[Any]] = defaultdict(list)
        for ann in annotations:
            if ann.get("id") == -1 or (ann.get("id") in taken and ann.get("id") not in old_ids):
                ann["id"], next_id = next_id, next_id + 1
            waiting[ann.get("id")].append(ann)
        for ann in self.content["annotations"]:
            if id(ann) not in old:
                merged.append(ann)
            elif waiting[ann.get("id")]:
                merged.append(waiting[ann.get("id")].pop(0))
        self.content["annotations"] = merged + [ann for rest in waiting.values() for ann in rest]
        return json_like(self.content, self._original)


class CocoDocument(Document):
    """One image's annotations in a COCO file."""

    def __init__(self, part: bytes | None, file: CocoFile, file_name: str, size: Size) -> None:
        parsed: Any = (
            json.loads(part)
            if part
            else (writing.coco_image(file.free_id("images"), file_name, size), [])
        )
        self._file, (self._image, self._annotations) = file, parsed
        self.seen = recorded_size(self._image.get("width"), self._image.get("height"))
        self.entries = {}
        for place, annotation in enumerate(self._annotations):
            thing = coco.thing_in(file.names[coco.id_key(annotation["category_id"])], annotation)
            is_painted = isinstance(thing.shape, dict)
            self.entries[place] = Entry(
                Thing(thing.name, thing.box) if is_painted else thing, is_painted
            )

    def rename(self, place: int, name: str) -> None:
        self._annotations[place]["category_id"] = self._file.category(name)

    def reshape(self, place: int, thing: Thing) -> None:
        self._annotations[place] |= writing.coco_geometry(thing)

    def remove(self, place: int) -> None:
        self._annotations[place] = None

    def add(self, thing: Thing) -> None:
        """Add an object with the id -1, which `CocoFile.with_part` replaces by a free one."""
        category = self._file.category(thing.name)
        self._annotations.append(writing.coco_annotation(thing, -1, self._image["id"], category))

    def content(self) -> bytes:
        return json.dumps([self._image, list(filter(None, self._annotations))]).encode()
