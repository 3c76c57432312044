"""YOLO: a text file for each image, with or without a `data.yaml`."""

import re

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import parent, stem
from lightning_plants.datamodules.formats.class_names import is_class_list
from lightning_plants.datamodules.formats.layout import fold, pair, split_named
from lightning_plants.datamodules.formats.source import MAX_OBJECTS, Source, too_many_objects
from lightning_plants.datamodules.formats.yolo_description import Description, describe
from lightning_plants.datamodules.formats.yolo_rows import Row, parse_row, row_text

_PROSE = re.compile(r"readme|licen[cs]e|notes?$|requirements", re.IGNORECASE)


def label_files(source: Source) -> list[str]:
    """The text files that may hold labels: all but the class lists."""
    return [name for name in source.named(".txt") if not is_class_list(name)]


def is_present(source: Source) -> bool:
    stems = {fold(stem(file)) for file in label_files(source)}
    return bool(stems) and any(fold(stem(image)) in stems for image in source.photos)


def read(source: Source) -> tuple[list[str], list[Sample]]:
    description = Description()
    with source.collecting():
        description = describe(source)
    files = label_files(source)
    label_of = pair(source, files, source.photos)
    samples = []
    for image in source.photos:
        with source.collecting():
            samples.append(source.sample(image))
            if image in label_of:
                _read_labels(source, samples[-1], label_of[image], description)

    paired = set(label_of.values())
    label_folders = set(map(parent, paired))
    for file in files:
        if file in paired or _PROSE.match(stem(file)):
            continue
        is_list = split_named(stem(file)) and parent(file) not in label_folders - {""}
        if not is_list and (parent(file) in label_folders or "/" in file):
            source.note_orphan(file)
    source.labelled = set(label_of)
    if description.names:
        return description.names, samples
    count = 1 + max((int(s.labels.max()) for s in samples if len(s.labels)), default=-1)
    source.warn("Classes are named by number; a classes.txt would name them", str(source.root))
    return list(map(str, range(count))), samples


def _read_labels(source: Source, sample: Sample, file: str, description: Description) -> None:
    lines = source.text(file).splitlines()
    if len(lines) > 2 * MAX_OBJECTS:
        raise too_many_objects(file)
    rows: dict[str, Row] = {}
    for number, line in enumerate(lines, 1):
        text = row_text(line)
        if not text:
            continue
        where = f"{file} line {number}"
        try:
            row = parse_row(text, description.has_keypoints)
        except ValueError as error:
            source.faults.append(
                f"{where}: '{text[:60]}' cannot be read, as {error}. Write `class x y width "
                "height` or `class x1 y1 x2 y2 x3 y3 ...`, with coordinates from 0 to 1."
            )
            continue
        if description.names and row.label >= len(description.names):
            source.faults.append(
                f"{where}: class {row.label}, but {description.file} names only classes 0 to "
                f"{len(description.names) - 1}. Add the name, or correct the line."
            )
        if row.has_score:
            source.warn("A sixth number was taken for a score and passed over", where)
        if text in rows:
            source.warn("Repeated lines count once", where)
        rows[text] = row
    size = np.array(sample.size, np.float32)
    source.set_objects(
        sample,
        file,
        np.array([row.box for row in rows.values()]).reshape(-1, 4) * (sample.size * 2),
        [row.label for row in rows.values()],
        [[] if row.outline is None else [row.outline * size] for row in rows.values()],
    )
