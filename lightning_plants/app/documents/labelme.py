"""A LabelMe file. Each of its shapes is edited singly, and keeps its group and flags."""

import json

import numpy as np

from lightning_plants.app.documents.base import Document, Entry, json_like
from lightning_plants.core.images import Size
from lightning_plants.datamodules.formats import labelme, writing
from lightning_plants.datamodules.formats.records import Thing, recorded_size
from lightning_plants.datamodules.shapes import box_outline


class LabelmeDocument(Document):
    def __init__(self, content: bytes | None, image_path: str, size: Size) -> None:
        self._original = content
        self._file = json.loads(content) if content else writing.labelme_document(image_path, size)
        self._shapes, self.entries = self._file["shapes"], {}
        self.seen = recorded_size(self._file.get("imageWidth"), self._file.get("imageHeight"))
        for place, shape in enumerate(self._shapes):
            if thing := labelme.thing_in(shape, self.seen):
                kind = shape.get("shape_type") or "polygon"
                thing.shape = [] if kind in ("rectangle", "mask") else thing.shape
                self.entries[place] = Entry(thing, kind not in ("rectangle", "polygon"))

    def rename(self, place: int, name: str) -> None:
        self._shapes[place]["label"] = name

    def reshape(self, place: int, thing: Thing) -> None:
        shape, new = self._shapes[place], writing.labelme_shapes(thing)[0]["points"]
        if not thing.shape and len(shape["points"]) == 4:  # as some tools write a rectangle
            new = writing.rounded(box_outline(np.ravel(new)))
        shape["points"] = new

    def remove(self, place: int) -> None:
        self._shapes[place] = None

    def add(self, thing: Thing) -> None:
        groups = (shape.get("group_id") for shape in self._shapes if shape)
        free = 1 + max((group for group in groups if isinstance(group, int)), default=0)
        self._shapes += writing.labelme_shapes(thing, free)

    def content(self) -> bytes:
        return json_like(self._file | {"shapes": list(filter(None, self._shapes))}, self._original)
