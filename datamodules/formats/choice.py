"""Which reader a folder needs, from what it holds."""

from collections.abc import Callable
from typing import NamedTuple

from lightning_plants.core.errors import UserError, comma_list, unknown_name
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.formats import (
    class_folders,
    coco,
    csv_table,
    cvat,
    labelme,
    masks,
    oxford,
    voc,
    yolo,
)
from lightning_plants.datamodules.formats.source import Source

_OUTLINES = ("detect", "segment", "semantic")


class Format(NamedTuple):
    is_present: Callable[[Source], bool]
    read: Callable[[Source], tuple[list[str], list[Sample]]]
    tasks: tuple[str, ...]  # the first is what it serves when no task is named


FORMATS = {
    "yolo": Format(yolo.is_present, yolo.read, _OUTLINES),
    "voc": Format(voc.is_present, voc.read, ("detect",)),
    "coco": Format(coco.is_present, coco.read, _OUTLINES),
    "labelme": Format(labelme.is_present, labelme.read, _OUTLINES),
    "cvat": Format(cvat.is_present, cvat.read, _OUTLINES),
    "masks": Format(masks.is_present, masks.read, ("semantic",)),
    "oxford102": Format(oxford.has_102, oxford.read_102, ("classify",)),
    "oxford17": Format(oxford.has_17, oxford.read_17, ("classify",)),
    "csv": Format(csv_table.is_present, csv_table.read, ("classify",)),
    "folders": Format(class_folders.is_present, class_folders.read, ("classify",)),
    "unlabelled": Format(lambda source: True, class_folders.read_unlabelled, ()),
}
# Formats of one tier tie. An earlier tier is the surer sign of what the user means.
_OBJECTS = ("yolo", "voc", "coco", "labelme", "cvat")
_TIERS = (_OBJECTS, ("masks",), ("oxford102", "oxford17"), ("csv", "folders"), ("unlabelled",))


def choose_format(source: Source) -> str:
    task, given = source.options.task, source.options.format
    if given:
        if given not in FORMATS:
            raise unknown_name("format", given, FORMATS)
        if _serves(given, task) and FORMATS[given].is_present(source):
            return given
    else:
        for tier in (("masks",), _OBJECTS) if task == "semantic" else _TIERS:
            found = [
                name for name in tier if _serves(name, task) and FORMATS[name].is_present(source)
            ]
            if len(found) > 1 and not ("csv" in found and csv_table.APP_TABLE in source.files):
                raise UserError(
                    f"{source.root} holds labels as {' and as '.join(found)}. "
                    f"Choose with --data.format {found[0]}, for example."
                )
            if found:
                return found[0]
    present = [name for name, own in FORMATS.items() if own.tasks and own.is_present(source)]
    held = [f"{name} (to {' or '.join(FORMATS[name].tasks)})" for name in present]
    usable = [name for name in FORMATS if _serves(name, task)]
    purpose = f" to {task} with" if task else ""
    raise UserError(
        f"{source.root} holds no {given or ' or '.join(usable)} labels{purpose}. "
        f"It holds {comma_list(held) or 'images only'}. Give the folder that has both the "
        "images and "
        "their labels; docs/data.md shows the layouts."
    )


def _serves(name: str, task: str | None) -> bool:
    return task is None or task in FORMATS[name].tasks
