"""Photos with their truth, or with what a model makes of them."""

from typing import Any

from PIL import Image

from lightning_plants.core.labels import LabelKind
from lightning_plants.core.points import centres_of
from lightning_plants.core.samples import IGNORE, Sample
from lightning_plants.core.system.hardware import device_of
from lightning_plants.datamodules.shapes import instance_map, semantic_map
from lightning_plants.inference.drawing import (
    colour_of,
    draw_boxes,
    draw_points,
    picture_of,
    tinted,
)
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.predictor import Predictor

SIDE = 560


def photo(sample: Sample, side: int = SIDE) -> Image.Image:
    return picture_of(Frame.of(sample), side)


def with_truth(sample: Sample, picture: Image.Image, kind: LabelKind) -> Image.Image:
    """A copy of a photo, with its labels drawn on it."""
    if kind.has_background:
        labels = semantic_map(sample, picture.size)
        return tinted(picture, labels * (labels != IGNORE))
    colours = list(map(colour_of, sample.labels.tolist()))
    if kind.is_points:
        draw_points(picture := picture.copy(), sample.size, centres_of(sample.boxes), colours)
        return picture
    picture = (
        tinted(picture, instance_map(sample, picture.size))
        if kind.needs_outlines
        else picture.copy()
    )
    draw_boxes(picture, sample.size, sample.boxes, colours)
    return picture


def predicted(model: Any, sample: Sample) -> Any:
    """The result for a photo, which is decoded no larger than the model needs."""
    preprocessing = model.preprocessing
    image = sample.load(None if preprocessing.tile else preprocessing.needed)
    return Predictor(model, device_of(model)).predict(image)[0]


def class_legend(names: list[str]) -> dict[str, str]:
    """Each class's colour; empty where there are more classes than colours."""
    return {name: colour_of(label) for label, name in enumerate(names)} if len(names) < 9 else {}
