"""What outlines a job's photos: a model, the folder's own labels, or a plain background."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import UnreadableImage, within
from lightning_plants.core.labels import BOXES
from lightning_plants.core.samples import EXCLUDED, Sample, describe_notes, evenly
from lightning_plants.core.task import labels_of
from lightning_plants.datamodules.formats.choice import FORMATS, choose_format
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.reading import DatasetReader
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.job_range import with_value_range
from lightning_plants.measuring import plain, regions, tally
from lightning_plants.measuring.errors import ErrorModel
from lightning_plants.measuring.photo import Item
from lightning_plants.measuring.regions import Outlines, Region

_TRIED = 3  # photos, one of which must have a plain background


@dataclass
class Outliner:
    """A job's photos, each with what finds its objects."""

    about: str
    class_names: Sequence[str]  # without the background
    frames: Sequence[Frame]
    items: Iterable[Item]
    errors: Mapping[str, ErrorModel] | None = None  # of the model, if there is one
    is_serial: bool = False  # whether its finders use every core already
    notes: Sequence[str] = ()


def by_model(predictor: Any, frames: Sequence[Frame], **settings: Any) -> Outliner:
    """`settings` are the `threshold`, `tile` and `value_range` of `predict`."""
    from lightning_plants.inference.predictor import run_sources

    model, value_range = predictor.model, settings.pop("value_range")
    labels = model.task.labels
    require(
        model.task.is_measured and not labels.is_points,
        f"A model that is trained to {model.task} outlines nothing. Give one of masks, pixel "
        "classes or boxes.",
    )
    pipeline = predictor.pipeline(**settings)
    sam = None if labels.needs_outlines else _sam(predictor.device)

    def items() -> Iterator[Item]:
        for result in run_sources(pipeline, frames, value_range=value_range):
            if result.error:
                yield Item(result.origin, error=result.error)
            elif sam:
                boxed = partial(_of_boxes, sam, result.boxes, result.names, result.scores.tolist())
                yield Item(result.origin, boxed)
            else:
                yield Item(result.origin, result.outlines)

    is_as_scored = all(value is None for value in settings.values())
    errors = tally.saved_errors(model.calibration) if is_as_scored else {}
    notes = [
        "There are no intervals, as the model's error is unknown. `lightning fit` saves it for the "
        "model's own threshold and tiles, given three groups of held-out images."
    ]
    return Outliner(
        "the model's boxes, outlined by SAM 2.1" if sam else "the model",
        model.class_names[labels.has_background :],
        frames,
        items(),
        errors,
        is_serial=bool(sam),
        notes=[] if errors else notes,
    )


def _sam(device: Any) -> Any:
    from lightning_plants.inference.sam import Sam

    return Sam(device)


def _of_boxes(
    sam: Any, boxes: np.ndarray, names: Sequence[str], scores: Sequence[Any], photo: Image.Image
) -> Outlines:
    patches = sam.outline(photo, boxes)
    return [Region(*patch, *rest) for patch, *rest in zip(patches, names, scores, strict=True)]


def by_labels(root: Path, options: Options, device: str | None) -> Outliner | None:
    """None where the folder's labels, if it has any, are of whole images."""
    kinds = FORMATS[choose_format(Source(root.absolute(), options))].labels
    if all(kind.is_whole_image for kind in kinds):
        return None
    dataset = DatasetReader(root, options).dataset
    require(
        not any(sample.block for sample in dataset.samples),
        "A mosaic's own labels would be measured in pieces. A GIS gives their sizes; or give a "
        "--model.",
    )
    if (labels := labels_of(dataset)).is_whole_image or labels.is_points:
        return None

    def is_outlined(sample: Sample) -> bool:
        return labels != BOXES or sum(map(bool, sample.shapes or ())) == len(sample.labels)

    names = dataset.class_names
    sam = None if all(map(is_outlined, dataset.samples)) else _sam(device)

    def find(sample: Sample, photo: Image.Image) -> Outlines:
        if is_outlined(sample):
            return regions.labelled(sample, names, labels.has_background)
        own = [names[label] for label in sample.labels]
        shapes = sample.shapes or [[] for _ in own]
        boxed = [index for index, shape in enumerate(shapes) if not shape]
        found = _of_boxes(
            sam, sample.boxes[boxed], [own[i] for i in boxed], [None] * len(boxed), photo
        )
        drawn = [regions.of_shape(s, sample.size, n) for s, n in zip(shapes, own, strict=True) if s]
        return [*drawn, *found]

    frames = [replace(Frame.of(sample), name=sample.name) for sample in dataset.samples]
    items = (
        Item(frame, partial(find, s), "it is not labelled" if s.split == EXCLUDED else None)
        for frame, s in zip(frames, dataset.samples, strict=True)
    )
    return Outliner(
        f"the folder's {dataset.format} labels"
        + (", with boxes outlined by SAM 2.1" if sam else ""),
        names[labels.has_background :],
        frames,
        items,
        is_serial=bool(sam),
        notes=describe_notes(dataset.notes, 3),
    )


def by_background(frames: Sequence[Frame], value_range: Any) -> Outliner:
    """Refuses photos of which none seems to have a plain background."""
    frames = list(with_value_range(frames, None, value_range))
    busy = []
    for frame in evenly(frames, _TRIED):
        try:
            plain.background(frame.load(within(256))[0])
            break
        except plain.NotPlain:
            busy.append(frame.name)
        except UnreadableImage:
            continue
    else:
        if busy:
            raise UserError(
                f"The background of {busy[0]} is not plain, so its objects cannot be told from it. "
                "Outline a few photos with `lightning app`, train the config segment on them, and "
                "give its run as --model. Or lay the objects on a sheet that fills the photo."
            )
    return Outliner("the plain background", [plain.OBJECT], frames, map(Item, frames))
