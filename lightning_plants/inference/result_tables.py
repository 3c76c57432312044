"""The CSV files and the COCO file of `predict`, which grow as the results come."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lightning_plants.core.ops.masks import mask_outlines, mask_patch, patch_runs
from lightning_plants.core.system.files import atomic
from lightning_plants.core.tables import open_csv
from lightning_plants.datamodules.formats import writing
from lightning_plants.datamodules.formats.records import Thing
from lightning_plants.inference.frames import Capture, Frame
from lightning_plants.inference.results import Prediction

Add = Callable[[Frame, Any], None]

COUNTS, OBJECTS, CLASSES, COCO = "counts.csv", "objects.csv", "classes.csv", "predictions.json"
_RANKS = ("class", "score", "second", "second_score", "third", "third_score")


def _score(value: float) -> float:
    return round(float(value), 5)


def things_of(result: Prediction, as_runs: bool = False) -> Iterator[Thing]:
    """Its objects as labels. Masks come as outlines, unless runs, which are exact, will do."""
    for index, box in enumerate(result.boxes):
        thing = Thing(result.names[index], box.tolist(), score=_score(result.scores[index]))
        if result.box_masks is not None:
            mask = result.box_masks[index]
            if as_runs:
                thing.shape = patch_runs(*mask_patch(mask, box), result.size)
            else:  # an object whose mask is empty is still counted
                thing.shape = mask_outlines(mask, box) or mask_outlines(mask * 0 + 1, box)
        yield thing


def _findings(task: str, names: Sequence[str]) -> tuple[list[str], Callable[[Any], list[Any]]]:
    """The columns that say what an image shows, and how to fill them."""
    if task == "classify":
        ranks = range(min(3, len(names)))
        return list(_RANKS[: 2 * len(ranks)]), lambda one: [
            cell for rank in ranks for cell in (one.names[rank], _score(one.scores[rank]))
        ]
    if task == "semantic":
        titles = [f"{unit}/{name}" for unit in ("share", "pixels") for name in names]
        return titles, lambda one: [
            *(round(x, 6) for x in one.shares.values()),
            *one.counts.values(),
        ]
    titles = ["count", *(f"count/{name}" for name in names)]
    return titles, lambda one: [len(one), *map(one.counts.__getitem__, names)]


@contextmanager
def tables(out: Path, task: str, class_names: Sequence[str], has_frames: bool) -> Iterator[Add]:
    """A row for each image, with empty cells if it is unreadable; and one for each object."""
    titles, findings = _findings(task, class_names)
    width = 3 if has_frames else 1
    lead = ("image", "frame", "seconds")[:width]
    with ExitStack() as files:
        by_image = files.enter_context(open_csv(out / (CLASSES if task == "classify" else COUNTS)))
        by_image([(*lead, *titles, *Capture._fields, "width", "height", "error")])
        if has_objects := task in ("detect", "segment"):
            by_object = files.enter_context(open_csv(out / OBJECTS))
            extent = "x1", "y1", "x2", "y2", *["pixels"] * (task == "segment")
            by_object([(*lead, "class", "score", *extent)])

        def add(shot: Frame, result: Any) -> None:
            start = (shot.name, shot.frame, shot.seconds)[:width]
            if result.error:
                by_image(
                    [(*start, *[None] * (len(titles) + len(Capture._fields) + 2), result.error)]
                )
                return
            if has_objects:
                by_object((*start, *row) for row in _object_rows(result))
            by_image([(*start, *findings(result), *shot.capture(), *result.size, None)])

        yield add


def _object_rows(result: Prediction) -> Iterator[list[Any]]:
    for index, box in enumerate(writing.rounded(result.boxes)):
        row = [result.names[index], _score(result.scores[index]), *box]
        if result.box_masks is not None:
            row.append(int(mask_patch(result.box_masks[index], result.boxes[index])[0].sum()))
        yield row


@contextmanager
def coco_file(out: Path, class_names: Sequence[str]) -> Iterator[Add]:
    """The annotations wait in a file of their own until the images are all listed."""
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace"}
    with (
        atomic(out / COCO) as partial,
        partial.open("w", **text) as file,
        tempfile.TemporaryFile("w+", dir=out, **text) as waiting,
    ):
        images = objects = 0

        def add(shot: Frame, result: Any) -> None:
            nonlocal images, objects
            if result.error:
                return
            images += 1
            entry = writing.coco_image(images, shot.file_name, result.size)
            file.write(",\n" * (images > 1) + writing.json_text(entry))
            for thing, label in zip(things_of(result, True), result.labels.tolist(), strict=True):
                objects += 1
                entry = writing.coco_annotation(thing, objects, images, label + 1)
                waiting.write(",\n" * (objects > 1) + writing.json_text(entry))

        categories = writing.json_text(writing.coco_categories(class_names))
        file.write('{"info": {"description": "Model-labelled by lightning_plants"},\n')
        file.write(f'"categories": {categories},\n"images": [\n')
        yield add
        file.write('\n],\n"annotations": [\n')
        waiting.seek(0)
        shutil.copyfileobj(waiting, file)
        file.write("\n]}\n")
