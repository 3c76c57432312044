"""COCO: JSON files that list images, categories and annotations."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from lightning_plants.core.samples import Sample, Shape
from lightning_plants.datamodules.folder import parent, stem
from lightning_plants.datamodules.formats.class_names import tidy
from lightning_plants.datamodules.formats.layout import split_named, split_of_folder
from lightning_plants.datamodules.formats.listed_records import ListedRecords
from lightning_plants.datamodules.formats.records import Record, Thing, entry, number, recorded_size
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.shapes import (
    box_outline,
    checked_runs,
    decode_runs,
    extent,
    rotated,
)

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


def _files(source: Source) -> Iterable[str]:
    files = source.files_with(".json", '"file_name"')
    return (file for file in files if not stem(file).startswith(_OTHER_TASKS))


def is_present(source: Source) -> bool:
    return any(_files(source))


def split_of(source: Source, file: str) -> str | None:
    """The split that a file's name or folder gives, or None.

    Examples are `instances_val.json` and `valid/_annotations.coco.json`. The name of a file that is
    named after its image does not count.
    """
    by_name = None if source.index.find(stem(file)) else split_named(stem(file), strict=False)
    return by_name or split_of_folder(parent(file))


def annotation_files(source: Source) -> list[str]:
    """The COCO files, those of the training split first."""
    return sorted(_files(source), key=lambda file: split_of(source, file) != "train")


def read(source: Source) -> tuple[list[str], list[Sample]]:
    listed = ListedRecords(source)
    declared: dict[str, None] = {}
    files = annotation_files(source)
    for file in set(source.named(".json")) - set(files):
        if re.search("annotation|instances|coco", file.lower()):
            with source.collecting():
                source.json(file)  # an export that was cut off before its images is a fault
    for file in files:
        with entry(source, file):
            names, records = parse(source, file)
            earlier = {name.casefold(): name for name in declared}
            for name in names:
                if name not in declared and name.casefold() in earlier:
                    raise ValueError(
                        f"its class '{name}' is '{earlier[name.casefold()]}' elsewhere"
                    )
            declared |= dict.fromkeys(names)
            for record in records:
                listed.add(record, split_of(source, file))
    return listed.assemble(list(declared))


def parse(source: Source, file: str) -> tuple[list[str], list[Record]]:
    """Class names by rising id, and a record for each image. Ids count only within the file."""
    content = source.json(file)
    annotations = content.get("annotations")
    if annotations is None:
        source.warn("Files that list images but no annotations were passed over", file)
        return [], []
    name_of = _by_id(content["categories"], "categories", lambda category: tidy(category["name"]))
    records = _by_id(
        content["images"],
        "images",
        lambda image: Record(
            file, str(image["file_name"]), recorded_size(image.get("width"), image.get("height"))
        ),
    )
    all_crowds = all(_is_set(annotation.get("iscrowd")) for annotation in annotations)
    for place, annotation in enumerate(annotations, 1):
        where = f"{file} annotation {annotation.get('id', f'number {place}')}"
        with entry(source, where):
            record = _look_up(records, annotation, "image_id")
            thing = thing_in(_look_up(name_of, annotation, "category_id"), annotation)
            if _is_set(annotation.get("iscrowd")):
                # CVAT, which also writes `attributes`, flags every painted mask as a crowd.
                thing.is_crowd = not (all_crowds or "attributes" in annotation)
                fate = "are greyed out in training, and finds in them are not scored"
                fate = fate if thing.is_crowd else "are single painted objects, and count as such"
                source.warn(f"Annotations with iscrowd {fate}", where)
            record.things.append(thing)

    return class_names(content), list(records.values())


def class_names(content: dict[str, Any]) -> list[str]:
    """The category names by rising id, without unused parents or an unused background.

    Roboflow lists its project as a category too, the parent of the real ones.
    """
    categories = sorted(content["categories"], key=lambda category: _id_order(category["id"]))
    used = {id_key(annotation.get("category_id")) for annotation in content["annotations"]}
    parents = {
        tidy(c.get("supercategory")) for c in categories if c.get("supercategory") != c["name"]
    }
    names = [
        name
        for key, name in ((id_key(c["id"]), tidy(c["name"])) for c in categories)
        if key in used or not (name in parents or (key == "0" and "background" in name.lower()))
    ]
    return list(dict.fromkeys(names))


def thing_in(name: str, annotation: dict[str, Any]) -> Thing:
    """The object that an annotation describes, with its outlines or run-length mask."""
    segmentation = annotation.get("segmentation") or []
    shape: Shape
    if isinstance(segmentation, dict):
        shape = checked_runs(segmentation)
    else:
        is_nested = segmentation and isinstance(segmentation[0], list)
        parts = segmentation if is_nested else [segmentation]
        outlines = (np.array(part, np.float32).reshape(-1, 2) for part in parts)
        shape = [outline for outline in outlines if len(outline) > 2]
        if not all(np.isfinite(outline).all() for outline in shape):
            raise ValueError("its outline is not made of numbers")
    box = list(map(number, annotation.get("bbox") or ()))
    if any(box) or (box and not shape):
        x, y, width, height = box
        corners = [x, y, x + width, y + height]
        # CVAT exports a turned box unturned, with its angle apart.
        attributes = annotation.get("attributes")
        if not shape and isinstance(attributes, dict) and (angle := attributes.get("rotation")):
            return Thing.outlined(name, [rotated(box_outline(corners), number(angle))])
        return Thing(name, corners, shape)
    if not shape:
        raise KeyError("bbox")
    if isinstance(shape, dict):
        return Thing(name, extent(decode_runs(shape)), shape)
    return Thing.outlined(name, shape)


def id_key(value: Any) -> str:
    """An id as a string that is the same for 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _id_order(value: Any) -> tuple[int, str]:
    return len(id_key(value)), id_key(value)


def _is_set(flag: Any) -> bool:
    return flag in (1, "1", "true")


def _by_id(items: list[Any], what: str, make: Any) -> dict[str, Any]:
    table = {}
    for item in items:
        if id_key(item["id"]) in table:
            raise ValueError(f"two of its {what} have the id {item['id']}")
        table[id_key(item["id"])] = make(item)
    return table


def _look_up(table: dict[str, Any], annotation: dict[str, Any], field: str) -> Any:
    if id_key(annotation[field]) not in table:
        raise ValueError(f"the file lists no {field} {annotation[field]}")
    return table[id_key(annotation[field])]
