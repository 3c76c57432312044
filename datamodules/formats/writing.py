"""Objects and images as each label format writes them."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from lightning_plants.core.images import Size
from lightning_plants.datamodules.formats.records import Thing

CLASS_LIST = "classes.txt"
VOC_SIDES = ("xmin", "ymin", "xmax", "ymax")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def rounded(values: Any) -> Any:
    """Pixel coordinates as plain floats or lists, rounded to a hundredth."""
    return np.asarray(values, np.float64).round(2).tolist()


def _outlines(thing: Thing) -> list[np.ndarray]:
    return thing.shape if isinstance(thing.shape, list) else []


def class_list(names: Iterable[str]) -> str:
    """The text of a `classes.txt`: one name a line."""
    return "".join(f"{name}\n" for name in names)


def json_text(content: Any, indent: int | str | None = None) -> str:
    return json.dumps(content, indent=indent, ensure_ascii=False)


def yolo_line(thing: Thing, label: int, size: Size) -> str:
    """An object's YOLO line: its first outline, as the format has room for one, or else its box."""
    low, high = np.reshape(thing.box, (2, 2))
    points = _outlines(thing)[0] if _outlines(thing) else np.array([(low + high) / 2, high - low])
    return " ".join([str(label), *(f"{x:.7f}" for x in (points / size).ravel())])


def voc_number(value: float) -> str:
    """A coordinate in whole pixels, as other tools' readers need it."""
    return str(math.floor(value + 0.5))


def _add(parent: Element, **texts: object) -> Element:
    for tag, text in texts.items():
        SubElement(parent, tag).text = _NOT_XML.sub("?", str(text))
    return parent


def voc_object(thing: Thing) -> Element:
    node = _add(Element("object"), name=thing.name, pose="Unspecified", truncated=0, difficult=0)
    _add(
        SubElement(node, "bndbox"), **dict(zip(VOC_SIDES, map(voc_number, thing.box), strict=True))
    )
    return node if thing.score is None else _add(node, score=thing.score)


def voc_document(image: str, size: Size, things: Iterable[Thing] = ()) -> Element:
    root = _add(Element("annotation"), filename=image.rpartition("/")[2])
    _add(SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    root.extend(map(voc_object, things))
    return root


def xml_text(root: Element, inner_indent: str = "") -> str:
    """An element as indented XML. With an `inner_indent`, it is indented as a child of the root."""
    ElementTree.indent(root, inner_indent or "\t", bool(inner_indent))
    return inner_indent + ElementTree.tostring(root, "unicode") + "\n"


def labelme_shapes(thing: Thing, group: int | None = None) -> list[dict[str, Any]]:
    """An object's LabelMe shapes: a rectangle, or a polygon an outline, tied by the `group`."""
    outlines = _outlines(thing)
    return [
        {
            "label": thing.name,
            "points": rounded(points),
            "group_id": group if len(outlines) > 1 else None,
            "shape_type": "polygon" if outlines else "rectangle",
            "flags": {},
            **({} if thing.score is None else {"score": thing.score}),
        }
        for points in outlines or [np.reshape(thing.box, (2, 2))]
    ]


def labelme_document(image_path: str, size: Size, things: Iterable[Thing] = ()) -> dict[str, Any]:
    return {
        "version": "5.0.1",
        "flags": {},
        "shapes": [shape for i, thing in enumerate(things) for shape in labelme_shapes(thing, i)],
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": size[1],
        "imageWidth": size[0],
    }


def coco_geometry(thing: Thing) -> dict[str, Any]:
    """An annotation's `bbox`, `area` and, if it has a shape, `segmentation`."""
    x1, y1, x2, y2 = rounded(thing.box)
    fields = {"bbox": rounded([x1, y1, x2 - x1, y2 - y1]), "area": rounded((x2 - x1) * (y2 - y1))}
    if isinstance(thing.shape, dict):
        return fields | {"area": sum(thing.shape["counts"][1::2]), "segmentation": thing.shape}
    if thing.shape:
        double_areas = [
            (o[:, 0] @ np.roll(o[:, 1], 1) - o[:, 1] @ np.roll(o[:, 0], 1)) for o in thing.shape
        ]
        parts = [rounded(outline.ravel()) for outline in thing.shape]
        return fields | {"area": rounded(np.abs(double_areas).sum() / 2), "segmentation": parts}
    return fields


def coco_annotation(thing: Thing, number: int, image: Any, category: Any) -> dict[str, Any]:
    ids = {"id": number, "image_id": image, "category_id": category}
    score = {} if thing.score is None else {"score": thing.score}
    return ids | coco_geometry(thing) | {"iscrowd": 0} | score


def coco_image(number: int, name: str, size: Size) -> dict[str, Any]:
    return {"id": number, "file_name": name, "width": size[0], "height": size[1]}


def coco_categories(names: Sequence[str], first: int = 1) -> list[dict[str, Any]]:
    return [{"id": number, "name": name} for number, name in enumerate(names, first)]
