"""CVAT's own format, "CVAT for images": one XML file for all images."""

from xml.etree.ElementTree import Element

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.formats.class_names import tidy
from lightning_plants.datamodules.formats.layout import split_named
from lightning_plants.datamodules.formats.listed_records import ListedRecords
from lightning_plants.datamodules.formats.records import Record, Thing, entry, recorded_size
from lightning_plants.datamodules.formats.source import NO_AREA, Source
from lightning_plants.datamodules.formats.voc import parse_xml
from lightning_plants.datamodules.shapes import (
    box_outline,
    checked_runs,
    decode_runs,
    ellipse,
    placed_runs,
    rotated,
)

_MARKER = "<annotations>"


def is_present(source: Source) -> bool:
    return any(source.files_with(".xml", _MARKER))


def read(source: Source) -> tuple[list[str], list[Sample]]:
    listed = ListedRecords(source)
    declared: dict[str, None] = {}
    for file in source.files_with(".xml", _MARKER):
        with entry(source, file):
            root = parse_xml(file, source.text(file))
            if root.find("track") is not None:
                raise ValueError("it holds tracks; export it as 'CVAT for images'")
            declared |= dict.fromkeys(tidy(n.text) for n in root.findall("meta//label/name"))
            for image in root.findall("image"):
                size = recorded_size(image.get("width"), image.get("height"))
                record = Record(file, image.attrib["name"], size)
                for place, node in enumerate(image, 1):
                    where = f"{file} image {record.image} object {place}"
                    with entry(source, where):
                        if source.takes_points and node.tag == "points":
                            name = node.attrib["label"]
                            record.things += [Thing.at(name, *xy) for xy in _points(node)]
                        elif thing := _thing(node, record):
                            record.things.append(thing)
                        else:
                            source.warn(NO_AREA, where)
                subset = image.get("subset", "")
                listed.add(record, split_named(subset), f"{subset}/{record.image}")
    return listed.assemble(list(declared) or None)


def _points(node: Element) -> np.ndarray:
    return np.array([xy.split(",") for xy in node.attrib["points"].split(";")], np.float32)


def _thing(node: Element, record: Record) -> Thing | None:
    def numbers(*keys: str) -> np.ndarray:
        return np.array([float(node.attrib[key]) for key in keys])

    name, angle = node.attrib["label"], float(node.get("rotation", 0))
    if node.tag == "box":
        box = numbers("xtl", "ytl", "xbr", "ybr")
        if not angle:
            return Thing(name, box.tolist())
        outline = box_outline(box)
    elif node.tag == "ellipse":
        outline = ellipse(numbers("cx", "cy"), numbers("rx", "ry"))
    elif node.tag == "polygon":
        outline = _points(node)
    elif node.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height").astype(int).tolist()
        counts = [int(count) for count in node.attrib["rle"].split(",")]
        # CVAT's runs go along the rows and COCO's down the columns, hence the transpose.
        patch = decode_runs(checked_runs({"size": [width, height], "counts": counts})).T
        return Thing(name, *placed_runs(patch, left, top, record.size))
    else:
        return None
    return Thing.outlined(name, [rotated(outline, angle)])
