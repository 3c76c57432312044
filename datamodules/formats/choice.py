"""Which reader a folder needs, from what it holds."""

from collections.abc import Callable
from typing import NamedTuple

from lightning_plants.core.errors import UserError, comma_list, unknown_name
from lightning_plants.core.labels import (
    BOXES,
    IMAGE_CLASS,
    IMAGE_VALUE,
    OUTLINES,
    PIXEL_CLASSES,
    POINTS,
    LabelKind,
)
from lightning_plants.core.messages import by_caller
from lightning_plants.core.samples import Sample
from lightning_plants.core.task import tasks_reading
from lightning_plants.datamodules.formats import (
    box_table,
    class_folders,
    coco,
    csv_table,
    cvat,
    gis,
    label_studio,
    labelme,
    masks,
    number_table,
    oxford,
    point_table,
    via,
    voc,
    yolo,
)
from lightning_plants.datamodules.formats.source import Source

_OUTLINES = (BOXES, OUTLINES, PIXEL_CLASSES, POINTS)


class Format(NamedTuple):
    is_present: Callable[[Source], bool]
    read: Callable[[Source], tuple[list[str], list[Sample]]]
    labels: tuple[LabelKind, ...]  # that it can give

    @property
    def tasks(self) -> list[str]:
        """Those that it serves. The first is the one that it is read for if none is named."""
        return [name for kind in self.labels for name in tasks_reading(kind)]


def _read_table(source: Source) -> tuple[list[str], list[Sample]]:
    return (number_table if source.options.labels == IMAGE_VALUE else csv_table).read(source)


FORMATS = {
    "yolo": Format(yolo.is_present, yolo.read, _OUTLINES),
    "voc": Format(voc.is_present, voc.read, (BOXES, POINTS)),
    "coco": Format(coco.is_present, coco.read, _OUTLINES),
    "labelme": Format(labelme.is_present, labelme.read, _OUTLINES),
    "cvat": Format(cvat.is_present, cvat.read, _OUTLINES),
    "labelstudio": Format(label_studio.is_present, label_studio.read, (*_OUTLINES, IMAGE_CLASS)),
    "via": Format(via.is_present, via.read, _OUTLINES),
    "boxes": Format(box_table.is_present, box_table.read, (BOXES, POINTS)),
    "points": Format(point_table.is_present, point_table.read, (POINTS,)),
    "gis": Format(gis.is_present, gis.read, _OUTLINES),
    "masks": Format(masks.is_present, masks.read, (PIXEL_CLASSES, OUTLINES)),
    "oxford102": Format(oxford.has_102, oxford.read_102, (IMAGE_CLASS,)),
    "oxford17": Format(oxford.has_17, oxford.read_17, (IMAGE_CLASS,)),
    "csv": Format(csv_table.is_present, _read_table, (IMAGE_CLASS, IMAGE_VALUE)),
    "folders": Format(class_folders.is_present, class_folders.read, (IMAGE_CLASS,)),
    "unlabelled": Format(lambda source: True, class_folders.read_unlabelled, ()),
}
# Formats of one tier tie. An earlier tier is the surer sign of what the user means.
_OBJECTS = ("yolo", "voc", "coco", "labelme", "cvat", "labelstudio", "via")
_TIERS = (
    _OBJECTS,
    ("boxes",),
    ("points",),
    ("masks",),
    ("gis",),
    ("oxford102", "oxford17"),
    ("csv", "folders"),
    ("unlabelled",),
)


def task_for(source: Source, name: str) -> str | None:
    """The task that the user names, or else the one that this format's labels are for."""
    if not source.options.task and name == "labelstudio" and label_studio.has_only_choices(source):
        return tasks_reading(IMAGE_CLASS)[0]
    return source.options.task or next(iter(FORMATS[name].tasks), None)


def other_readings(source: Source, name: str) -> str:
    """For a folder that has faults in this format, a sentence on what else it can be read as."""
    if source.options.task or source.options.format or IMAGE_CLASS in FORMATS[name].labels:
        return ""
    if len(set(class_folders.class_of_folders(source).values())) < 2:
        return ""
    task = tasks_reading(IMAGE_CLASS)[0]
    way = by_caller(f"--task {task}", f'task="{task}"')
    return f"It was read as {name}. If its folders are the classes, {way} reads it so."


def choose_format(source: Source) -> str:
    """The name of the format that the user asks for, or else that the folder holds."""
    task, labels, asked = source.options.task, source.options.labels, source.options.format
    asked = asked or ("gis" if source.options.layer else None)
    usable = [name for name in FORMATS if labels is None or labels in FORMATS[name].labels]
    if asked:
        if asked not in FORMATS:
            raise unknown_name("format", asked, FORMATS)
        if asked in usable and FORMATS[asked].is_present(source):
            return asked
    else:
        for tier in (("masks",), _OBJECTS, ("gis",)) if labels == PIXEL_CLASSES else _TIERS:
            found = [name for name in tier if name in usable and FORMATS[name].is_present(source)]
            if len(found) > 1 and not ("csv" in found and csv_table.APP_TABLE in source.files):
                raise UserError(
                    f"{source.root} holds labels as {' and as '.join(found)}. "
                    f"Choose with --data.format {found[0]}, for example."
                )
            if found:
                return found[0]
    present = [
        name for name in FORMATS if FORMATS[name].labels and FORMATS[name].is_present(source)
    ]
    held = [f"{name} (to {' or '.join(FORMATS[name].tasks)})" for name in present]
    purpose = f" to {task} with" if task else ""
    raise UserError(
        f"{source.root} holds no {asked or ' or '.join(usable)} labels{purpose}. "
        f"It holds {comma_list(held) or 'images only'}. Give the folder that has both the "
        "images and their labels; docs/data.md shows the layouts."
    )
