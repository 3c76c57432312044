"""A COCO file, and one image's annotations in it."""

import itertools
import json
from collections import defaultdict
from collections.abc import Sequence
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
            self.annotations[_image_key(annotation)].append(annotation)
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

    def replace(self, parts: Sequence[tuple[dict[str, Any] | None, bytes | None]]) -> None:
        """Give each listed image, or a new one for None, its part; with no part, unlist it.

        Annotations that stay keep their order.
        """
        content, waiting = self.content, defaultdict[Any, list[Any]](list)
        keys = {coco.id_key(listed["id"]) for listed, _ in parts if listed}
        gone = {id(listed) for listed, part in parts if listed and not part}
        content["images"] = [image for image in content["images"] if id(image) not in gone]
        taken = {x.get("id") for x in content["annotations"] if _image_key(x) not in keys}
        image_ids, ids = (itertools.count(self.free_id(x)) for x in ("images", "annotations"))
        for listed, part in parts:
            image, annotations = json.loads(part) if part else (None, [])
            if image and not listed:
                content["images"].append(listed := image | {"id": next(image_ids)})
            assert listed or not annotations
            for ann in annotations:
                if listed and _image_key(ann) != coco.id_key(listed["id"]):
                    ann["image_id"] = listed["id"]
                own = (x.get("id") for x in self.annotations[_image_key(ann)])
                if ann.get("id") == -1 or (ann.get("id") in taken and ann.get("id") not in own):
                    ann["id"] = next(x for x in ids if x not in taken)
                taken.add(ann.get("id"))
                waiting[_image_key(ann), ann.get("id")].append(ann)
        merged = []
        for ann in content["annotations"]:
            if _image_key(ann) not in keys:
                merged.append(ann)
            elif successors := waiting[_image_key(ann), ann.get("id")]:
                merged.append(successors.pop(0))
        content["annotations"] = merged + [ann for rest in waiting.values() for ann in rest]

    def text(self) -> bytes:
        """The whole file, laid out as it was."""
        return json_like(self.content, self._original)


def _image_key(annotation: dict[str, Any]) -> str:
    return coco.id_key(annotation["image_id"])


class CocoDocument(Document):
    """One image's annotations in a COCO file."""

    def __init__(self, part: bytes | None, file: CocoFile, file_name: str, size: Size) -> None:
        parsed: Any = json.loads(part) if part else (writing.coco_image(-1, file_name, size), [])
        self._file, (self._image, self._annotations) = file, parsed
        self.seen = recorded_size(self._image.get("width"), self._image.get("height"))
        self.entries = {}
        for place, annotation in enumerate(self._annotations):
            # A version from before a class was merged or removed names a category that is gone.
            key = coco.id_key(annotation["category_id"])
            thing = coco.thing_in(file.names.get(key, key), annotation)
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
        """Add an object with the id -1, which `CocoFile.replace` replaces by a free one."""
        category = self._file.category(thing.name)
        self._annotations.append(writing.coco_annotation(thing, -1, self._image["id"], category))

    def content(self) -> bytes:
        return json.dumps([self._image, list(filter(None, self._annotations))]).encode()
