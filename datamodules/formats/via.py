"""The VGG Image Annotator's JSON: exports of versions 1 and 2, and project files."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import Fault
from lightning_plants.datamodules.formats.class_names import sole_class
from lightning_plants.datamodules.formats.coco import split_of
from lightning_plants.datamodules.formats.csv_table import CLASS_TITLES
from lightning_plants.datamodules.formats.listed_records import ListedRecords
from lightning_plants.datamodules.formats.records import Record, Thing, entry
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.shapes import box_outline, ellipse, rotated


def _files(source: Source) -> Iterable[str]:
    return source.files_with(".json", '"shape_attributes"')


def is_present(source: Source) -> bool:
    return any(_files(source))


def read(source: Source) -> tuple[list[str], list[Sample]]:
    images: list[tuple[Record, list[Any]]] = []
    for file in _files(source):
        with entry(source, file):
            content = source.json(file)
            for image in _listed(content.get("_via_img_metadata", content)):
                images.append((Record(file, image["filename"], None), _listed(image["regions"])))
    key = _class_attribute(source, [region for _, regions in images for region in regions])
    listed, only_name = ListedRecords(source), "" if key else sole_class(source)
    for record, regions in images:
        for place, region in enumerate(regions, 1):
            with entry(source, where := f"{record.file} image {record.image} region {place}"):
                name = _attributes(region).get(key, "") if key else only_name
                if (outline := _outline(region["shape_attributes"])) is None:
                    source.warn("Shapes with no area were passed over", where)
                else:
                    record.things.append(Thing.outlined(name, [outline]))
        if not regions:
            source.warn("Images with no region count as having no objects", record.image)
        listed.add(record, split_of(source, record.file))
    return listed.assemble(None)


def _listed(entries: Any) -> list[Any]:
    """Version 1 keys its regions by number, where version 2 lists them."""
    return list(entries.values() if isinstance(entries, dict) else entries)


def _attributes(region: Any) -> dict[str, str]:
    """A region's attributes that are set. Ticked boxes are joined into one text."""
    attributes = region.get("region_attributes") or {} if isinstance(region, dict) else {}
    texts = {
        key: " ".join(k for k, on in value.items() if on) if isinstance(value, dict) else value
        for key, value in attributes.items()
    }
    return {key: str(text) for key, text in texts.items() if text != ""}


def _class_attribute(source: Source, regions: list[Any]) -> str | None:
    """The region attribute that holds the class; None where there is none, and so one class."""
    keys = sorted({key for region in regions for key in _attributes(region)})
    chosen = source.options.class_column
    titles = (chosen.casefold(),) if chosen else CLASS_TITLES
    matches = [key for key in keys if key.casefold() in titles] or ([] if chosen else keys)
    if len(matches) > 1 or (chosen and not matches):
        raise Fault(
            f"It is unclear which region attribute holds the class ({comma_list(keys)}). "
            "Name it with --data.class_column."
        )
    return matches[0] if matches else None


def _outline(shape: dict[str, Any]) -> np.ndarray | None:
    if shape["name"] == "rect":
        x, y = shape["x"], shape["y"]
        return box_outline([x, y, x + shape["width"], y + shape["height"]])
    if shape["name"] in ("circle", "ellipse"):
        centre = np.array([shape["cx"], shape["cy"]])
        radii = np.array([shape.get("rx") or shape["r"], shape.get("ry") or shape["r"]])
        return rotated(ellipse(centre, radii), np.degrees(shape.get("theta") or 0), centre)
    # People outline objects with the polyline tool too.
    if shape["name"] in ("polygon", "polyline") and len(shape["all_points_x"]) > 2:
        return np.column_stack([shape["all_points_x"], shape["all_points_y"]]).astype(np.float32)
    return None
