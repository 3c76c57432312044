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
    def __init__(self, content: bytes) -> None:
        self._original, self.content = content, json.loads(content)
        self.content.setdefault("annotations", [])
        self.annotations: dict[str, list[Any]] = defaultdict(list)  # by image
        for annotation in self.content["annotations"]:
            self.annotations[coco.id_key(annotation["image_id"])].append(annotation)
        self.names = {coco.id_key(c["id"]): tidy(c["name"]) for c in self.content["categories"]}

    def free_id(self, kind: str) -> int:
        keys = (coco.id_key(item.get("id")) for item in self.content[kind])
        return 1 + max((int(key) for key in keys if key.isdecimal()), default=0)

    def category(self, name: str) -> Any:
        """Its id. Roboflow's first category, the parent, may share the name of a real one."""
        categories = self.content["categories"]
        if name not in self.names.values():
            categories += writing.coco_categories([name], self.free_id("categories"))
            self.names[str(categories[-1]["id"])] = name
        return next(c["id"] for c in reversed(categories) if tidy(c["name"]) == name)

    def part(self, image: dict[str, Any]) -> bytes:
        """All that it holds of an image."""
        return json.dumps([image, self.annotations[coco.id_key(image["id"])]]).encode()

    def with_part(self, part: bytes) -> bytes:
        """The whole file. The annotations that stay keep their places in it."""
        image, annotations = json.loads(part)
        key, images = coco.id_key(image["id"]), self.content["images"]
        images += [image] * all(coco.id_key(own["id"]) != key for own in images)
        old, every = {id(own) for own in self.annotations[key]}, []
        taken = {own.get("id") for own in self.content["annotations"] if id(own) not in old}
        before, free = [own.get("id") for own in self.annotations[key]], self.free_id("annotations")
        waiting: dict[Any, list[Any]] = defaultdict(list)
        for own in annotations:
            if own.get("id") == -1 or (own.get("id") in taken and own.get("id") not in before):
                own["id"], free = free, free + 1
            waiting[own.get("id")].append(own)
        for own in self.content["annotations"]:
            if id(own) not in old:
                every.append(own)
            elif waiting[own.get("id")]:
                every.append(waiting[own.get("id")].pop(0))
        self.content["annotations"] = every + [own for rest in waiting.values() for own in rest]
        return json_like(self.content, self._original)


class CocoDocument(Document):
    def __init__(self, part: bytes | None, file: CocoFile, file_name: str, size: Size) -> None:
        held: Any = (
            json.loads(part)
            if part
            else (writing.coco_image(file.free_id("images"), file_name, size), [])
        )
        self._file, (self._image, self._annotations) = file, held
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
        """The file gives it a free id."""
        category = self._file.category(thing.name)
        self._annotations.append(writing.coco_annotation(thing, -1, self._image["id"], category))

    def content(self) -> bytes:
        return json.dumps([self._image, list(filter(None, self._annotations))]).encode()
