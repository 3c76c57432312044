"""LabelMe: a JSON file of shapes for each image, which may hold the image too."""

import base64
import posixpath
from collections import defaultdict
from typing import Any

import numpy as np

from lightning_plants.core.images import Size, load_image
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import parent, stem, suffix
from lightning_plants.datamodules.formats.class_names import tidy
from lightning_plants.datamodules.formats.layout import pair
from lightning_plants.datamodules.formats.records import (
    Record,
    Thing,
    add_unlabelled,
    assemble,
    attach,
    entry,
    recorded_size,
)
from lightning_plants.datamodules.formats.source import (
    MAX_OBJECTS,
    NO_AREA,
    Source,
    too_many_objects,
)
from lightning_plants.datamodules.shapes import box_outline, draw_shape, ellipse, placed_runs

_MARKER = '"shapes"'
_NO_CLASS = ("__ignore__", "_background_")


def is_present(source: Source) -> bool:
    return any(source.files_with(".json", _MARKER))


def read(source: Source) -> tuple[list[str], list[Sample]]:
    # A JSON file named after an image is taken for its labels, so that a cut-off one is noticed.
    stems = {stem(image) for image in source.photos}
    named = {file for file in source.named(".json") if stem(file) in stems}
    others = source.files_with(".json", _MARKER, without=named)
    records, has_image = {}, {}
    for file in sorted({*named, *others}):
        with entry(source, file):
            content = source.json(file)
            if isinstance(content, dict) and "shapes" in content:
                records[file] = parse(source, file, content)
                has_image[file] = bool(content.get("imageData"))
    paired = pair(source, records, source.photos)
    unpaired = records.keys() - set(paired.values())
    # An embedded image is the one that was labelled; a file of its old name may be another.
    embedded = {file: records.pop(file) for file in sorted(unpaired) if has_image[file]}
    by_image = attach(source, records, paired)
    for file, record in embedded.items():
        name = posixpath.join(parent(file), record.image.replace("\\", "/").rpartition("/")[2])
        if name in by_image or not suffix(name):
            name = f"{file}{suffix(name)}"
        record.is_embedded, by_image[name] = True, record
    names, samples = assemble(source, by_image)
    add_unlabelled(source, samples)
    return names, samples


def parse(source: Source, file: str, content: dict[str, Any]) -> Record:
    """A file's record. Shapes of one class that share a group id are the parts of one object."""
    size = recorded_size(content.get("imageWidth"), content.get("imageHeight"))
    if len(content["shapes"]) > MAX_OBJECTS:
        raise too_many_objects(file)
    parts: dict[tuple[Any, ...], list[Thing]] = defaultdict(list)
    for place, shape in enumerate(content["shapes"], 1):
        where = f"{file} shape {place}"
        with entry(source, where):
            if tidy(shape["label"]) in _NO_CLASS:
                source.warn(f"Shapes labelled {' or '.join(_NO_CLASS)} were passed over", where)
            elif source.takes_points and shape.get("shape_type") in ("point", "points"):
                for index, (x, y) in enumerate(shape["points"]):
                    parts[place, index, None].append(Thing.at(shape["label"], x, y))
            elif thing := thing_in(shape, size):
                group = shape.get("group_id")
                parts[(place,) if group is None else (thing.name, group)].append(thing)
            else:
                source.warn(NO_AREA, where)
    things = [pieces[0] if len(pieces) == 1 else _joined(pieces, size) for pieces in parts.values()]
    return Record(file, str(content.get("imagePath") or ""), size, things)


def thing_in(shape: dict[str, Any], size: Size | None) -> Thing | None:
    """The object that a shape describes, or None if it has no area or no class."""
    kind, name = shape.get("shape_type") or "polygon", shape["label"]
    points = np.array(shape["points"], np.float32).reshape(-1, 2)
    if tidy(name) in _NO_CLASS:
        return None
    if kind == "rectangle":
        return Thing.outlined(name, [box_outline([*points.min(0), *points.max(0)])])
    if kind == "circle":
        return Thing.outlined(name, [ellipse(points[0], np.hypot(*(points[1] - points[0])))])
    if kind == "mask":
        patch = np.asarray(load_image(base64.b64decode(shape["mask"]))[0])[..., 0]
        return Thing(name, *placed_runs(patch, int(points[0, 0]), int(points[0, 1]), size))
    if kind in ("line", "linestrip", "point", "points") or len(points) < 3:
        return None
    return Thing.outlined(name, [points])


def _joined(parts: list[Thing], size: Size | None) -> Thing:
    if size and any(isinstance(part.shape, dict) for part in parts):
        whole = np.logical_or.reduce([draw_shape(part.shape, size, size) for part in parts])
        return Thing(parts[0].name, *placed_runs(whole, 0, 0, size))
    return Thing.outlined(parts[0].name, [np.asarray(o) for part in parts for o in part.shape])
