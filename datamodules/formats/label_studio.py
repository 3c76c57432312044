"""Label Studio's JSON export: a list of tasks, with shapes in per cent of each image."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np

from lightning_plants.core.labels import IMAGE_CLASS
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import is_image
from lightning_plants.datamodules.formats.class_names import order_classes, tidy
from lightning_plants.datamodules.formats.coco import split_of
from lightning_plants.datamodules.formats.listed_records import ListedRecords
from lightning_plants.datamodules.formats.records import Record, Thing, entry, recorded_size
from lightning_plants.datamodules.formats.source import NO_AREA, Source
from lightning_plants.datamodules.shapes import box_outline, ellipse, rotated

_SHAPES = ("rectangle", "polygon", "ellipse")


def _files(source: Source) -> Iterable[str]:
    return source.files_with(".json", '"from_name"')


def is_present(source: Source) -> bool:
    return any(_files(source))


def has_only_choices(source: Source) -> bool:
    """Whether the export gives whole images a class, and marks no objects."""
    return not any(source.files_with(".json", '"original_width"'))


def read(source: Source) -> tuple[list[str], list[Sample]]:
    by_image = source.options.labels == IMAGE_CLASS or has_only_choices(source)
    listed = ListedRecords(source)
    choices: dict[int, str] = {}  # by the record's id
    for file, image, results in _tasks(source):
        record = Record(file, image, None)
        with entry(source, f"{file} image {image}"):
            if by_image:
                choices[id(record)] = _choice(results)
            else:
                _add_shapes(source, record, results)
            listed.add(record, split_of(source, file))
    names, samples = listed.assemble(None)
    if by_image:
        class_of = {image: choices[id(record)] for image, record in listed.records.items()}
        names = order_classes(source, {name: image for image, name in class_of.items() if name})
        for sample in (sample for sample in samples if sample.name in class_of):
            if name := class_of[sample.name]:
                sample.label = names.index(name)
            else:
                source.exclude(sample, "no class is chosen for them")
    return names, samples


def _tasks(source: Source) -> Iterator[tuple[str, str, list[Any]]]:
    """The file, image and results of each task that was labelled, and not skipped."""
    for file in _files(source):
        with entry(source, file):
            content = source.json(file)
            for task in content if isinstance(content, list) else [content]:
                image = _image_of(source, task["data"], file)
                done = task.get("annotations") or task.get("completions") or ()
                done = [annotation for annotation in done if not annotation.get("was_cancelled")]
                if len(done) > 1:
                    source.warn("Of several annotations of an image, the last counts", image)
                if done:
                    yield file, image, max(reversed(done), key=_precedence)["result"]


def _precedence(annotation: dict[str, Any]) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), annotation.get("updated_at") or ""


def _image_of(source: Source, data: dict[str, Any], file: str) -> str:
    """A task's image. An upload gets eight hex digits in front, which the user's copy lacks."""
    paths = (unquote(str(value)).rpartition("?d=")[2].partition("?")[0] for value in data.values())
    path = next(filter(is_image, paths), None)
    if path is None:
        raise ValueError("a task names no image")
    folder, _, name = path.replace("\\", "/").rpartition("/")
    original = f"{folder}/{name[9:]}" if name[8:9] == "-" else path
    for written in (path, original):
        if source.index.find(written, near=file):
            return written
    # The upload also turns spaces into underscores.
    spaced = original.replace("_", " ")
    return spaced if source.index.find(spaced, near=file) else path


def _choice(results: list[Any]) -> str:
    names = [name for result in results for name in result["value"].get("choices", ())]
    if len(names) > 1:
        raise ValueError(f"it is {' and '.join(names)} at once")
    return tidy(names[0]) if names else ""


def _add_shapes(source: Source, record: Record, results: list[Any]) -> None:
    """Add the shapes. A shape's class stands in its own result, or in another of the same id."""
    names = {r.get("id"): r["value"]["labels"] for r in results if r["type"] == "labels"}
    for result in results:
        kind = result["type"].removesuffix("labels")
        if kind == "brush":
            raise ValueError("it has brush strokes; export them from Label Studio as PNG masks")
        if kind in _SHAPES or (kind == "keypoint" and source.takes_points):
            record.size = recorded_size(result["original_width"], result["original_height"])
            value = result["value"]
            name = (value.get(result["type"]) or names.get(result.get("id")) or [""])[0]
            record.things.append(_thing(name, kind, value, np.divide(record.size or 0, 100)))
        elif kind in ("keypoint", "vector"):
            source.warn(NO_AREA, f"{record.file} {record.image}")


def _thing(name: str, kind: str, value: dict[str, Any], scale: np.ndarray) -> Thing:
    if kind == "polygon":
        return Thing.outlined(name, [(np.array(value["points"]) * scale).astype(np.float32)])
    # A rectangle turns about its first corner, and an ellipse about its centre.
    pivot, degrees = np.array([value["x"], value["y"]]) * scale, value.get("rotation") or 0
    if kind == "keypoint":
        return Thing.at(name, *pivot)
    if kind == "ellipse":
        outline = ellipse(pivot, np.array([value["radiusX"], value["radiusY"]]) * scale)
    else:
        box = [*pivot, *(pivot + np.array([value["width"], value["height"]]) * scale)]
        if not degrees:
            return Thing(name, box)
        outline = box_outline(box)
    return Thing.outlined(name, [rotated(outline, degrees, pivot)])
