"""A LabelMe file. Each of its shapes is edited singly, and keeps its group and flags."""

import json
from typing import Any

import numpy as np

from lightning_plants.app.documents.base import Document, Entry, json_like
from lightning_plants.core.images import Size
from lightning_plants.core.points import are_points, centres_of
from lightning_plants.datamodules.formats import labelme, writing
from lightning_plants.datamodules.formats.records import Thing, recorded_size
from lightning_plants.datamodules.shapes import box_outline


def _shapes_of(thing: Thing, group: int | None = None) -> list[dict[str, Any]]:
    shapes, box = writing.labelme_shapes(thing, group), np.array([thing.box])
    if not thing.shape and are_points(box)[0]:
        shapes[0] |= {"shape_type": "point", "points": writing.rounded(centres_of(box))}
    return shapes


class LabelmeDocument(Document):
    def __init__(self, content: bytes | None, image_path: str, size: Size) -> None:
        self._original = content
        self._file = json.loads(content) if content else writing.labelme_document(image_path, size)
        self._shapes, self.entries = self._file["shapes"], {}
        self.seen = recorded_size(self._file.get("imageWidth"), self._file.get("imageHeight"))
        for place, shape in enumerate(self._shapes):
            kind = shape.get("shape_type") or "polygon"
            if kind == "point":
                self.entries[place] = Entry(Thing.at(shape["label"], *shape["points"][0]))
            elif thing := labelme.thing_in(shape, self.seen):
                thing.shape = [] if kind in ("rectangle", "mask") else thing.shape
                self.entries[place] = Entry(thing, kind not in ("rectangle", "polygon"))
        self._groups = [
            (x.thing.name, self._shapes[n].get("group_id")) for n, x in self.entries.items()
        ]
        self._regrouped: dict[tuple[str, Any], int] = {}

    def rename(self, place: int, name: str) -> None:
        """Rename a shape. It leaves a group in which it would become a part of another object."""
        old, group = self.entries[place].thing.name, self._shapes[place].get("group_id")
        if group is not None and (name, group) in self._groups:
            free = self._regrouped.setdefault((old, group), self._free_group())
            self._shapes[place]["group_id"] = free
        self._shapes[place]["label"] = name

    def _free_group(self) -> int:
        groups = (shape.get("group_id") for shape in self._shapes if shape)
        return 1 + max((group for group in groups if isinstance(group, int)), default=0)

    def reshape(self, place: int, thing: Thing) -> None:
        shape, new = self._shapes[place], _shapes_of(thing)[0]
        if new["shape_type"] != (shape.get("shape_type") or "polygon"):
            shape["shape_type"] = new["shape_type"]
        elif not thing.shape and len(shape["points"]) == 4:  # as some tools write a rectangle
            new["points"] = writing.rounded(box_outline(np.ravel(new["points"])))
        shape["points"] = new["points"]

    def remove(self, place: int) -> None:
        self._shapes[place] = None

    def add(self, thing: Thing) -> None:
        self._shapes += _shapes_of(thing, self._free_group())

    def content(self) -> bytes:
        return json_like(self._file | {"shapes": list(filter(None, self._shapes))}, self._original)
