"""The report's section on the data: counts, sizes, leaks, and what the model is shown."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import (
    EXCLUDED,
    IGNORE,
    Dataset,
    describe_notes,
    evenly,
    not_excluded,
)
from lightning_plants.core.structures import Targets
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.datamodules.loading.pixels import Pixels
from lightning_plants.datamodules.loading.tiling import tiled
from lightning_plants.datamodules.splits.thumbnails import ThumbnailIndex
from lightning_plants.inference.drawing import colour_of, draw_boxes, tinted
from lightning_plants.reports import audit, plots
from lightning_plants.reports.blocks import Block, Gallery, Item, Plot, Table, Text
from lightning_plants.reports.pictures import class_legend, photo
from lightning_plants.reports.subject import Subject

_AUGMENTED, _CELL = 12, 320


def _assisted(dataset: Dataset) -> Iterator[Block]:
    if any(sample.assisted for sample in dataset.samples):
        held_out = dataset.subset("val") + dataset.subset("test")
        labels = [len(sample.labels) or int(sample.is_labelled) for sample in held_out]
        assisted = sum(map(min, labels, (sample.assisted for sample in held_out)))
        yield Text(
            f"{assisted} of the {sum(labels)} held-out labels are model-assisted: a model proposed "
            "or outlined them in the app. Such labels flatter a model that errs in the same way."
        )


def counts(subject: Subject) -> Iterator[Block]:
    dataset = subject.dataset
    yield Text(
        f"The folder {dataset.root.name}, read as {dataset.format}. Groups: {dataset.grouping}."
    )
    yield from _assisted(dataset)
    by_split = audit.counts(dataset)
    unit = "objects" if subject.task.labels.has_objects else "images"
    names = list(next(iter(by_split.values()))["classes"])
    rows = [("all images", *(entry["images"] for entry in by_split.values()))]
    rows += [(name, *(entry["classes"][name] for entry in by_split.values())) for name in names]
    caption = (
        f"Images in each split, and {unit} of each class." if names else "Images in each split."
    )
    yield Table("counts", caption, ("", *by_split), rows)
    if len(names) > 1:
        series = {
            k: list(entry["classes"].values()) for k, entry in by_split.items() if k != EXCLUDED
        }
        yield Plot("counts", "Counts by class and split.", plots.bars(names, series, unit))


def sizes(subject: Subject) -> Iterator[Block]:
    samples = not_excluded(subject.dataset.samples)
    panels = 3 if subject.task.labels.has_objects else 2
    figure, (shapes, greys, *rest) = plots.panels(panels, panels)
    common = Counter(sample.size for sample in samples).most_common(500)
    points = np.array([size for size, _ in common])
    images = np.array([count for _, count in common])
    shapes.scatter(*points.T, s=8 + 400 * images / images.max(), alpha=0.5, linewidths=0)
    reach = 0, 1.15 * points.max()
    shapes.set(title="Image sizes", xlabel="width, px", ylabel="height, px", xlim=reach, ylim=reach)

    colours = list(filter(None, map(ThumbnailIndex(subject.dataset.root).mean_rgb, samples)))
    greys.hist(np.reshape(colours, (-1, 3)) @ (0.299, 0.587, 0.114), 51, range=(0, 255))
    greys.set(title="Grey levels", xlabel="an image's mean", ylabel="images")
    for axes in rest:
        boxes = np.concatenate([sample.boxes for sample in samples])
        axes.hist(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)), 40)
        axes.set(
            title="Object sizes", xlabel="root of the area, px", ylabel="objects", xlim=(0, None)
        )
    yield Plot("sizes", "A bubble's area grows with the number of images of its size.", figure)
    measures = audit.sizes(subject.dataset)
    rows = [(name, *percentiles.values()) for name, percentiles in measures.items()]
    yield Table("sizes", "", ("", *next(iter(measures.values()))), rows, is_shown=False)


def leaks(subject: Subject) -> Iterator[Block]:
    straddling = audit.straddling_groups(subject.dataset)
    splits = "train", "val", "test"
    rows = [
        (name, *(by_split.get(split, 0) for split in splits))
        for name, by_split in straddling.items()
    ]
    if rows:
        yield Table(
            "leaks", "Leaks: groups with images in several splits.", ("group", *splits), rows
        )
    elif subject.training:
        yield Text("Leaks: no group of related images was found on two sides of the split.")
    yield from (Text(line, is_warning=True) for line in describe_notes(subject.dataset.notes, 5))


def preprocessing(subject: Subject) -> Iterator[Block]:
    settings = Preprocessing(
        **vars(subject.model.preprocessing)
    )  # an export leaves part to its graph
    samples = evenly(subject.dataset.subset("train") or subject.inspected.samples, _AUGMENTED)
    shown = [max(tiled([s], settings.tile), key=lambda tile: len(tile.labels)) for s in samples]

    def batch(count: int, enhancer: str | None, **options: Any) -> tuple[list[Any], Targets]:
        pixels = Pixels(samples, replace(settings, enhancer=enhancer))
        task, classes = subject.model.task, len(subject.model.class_names)
        (first,) = BatchLoader(shown[:count], pixels, count, task, num_classes=classes, **options)
        pictures = [
            Image.fromarray(picture) for picture in settings.as_pixels(first.images).numpy()
        ]
        return pictures, first.targets

    steps = {"the photo": photo(samples[0]), "the model's input": batch(1, None)[0][0]}
    if settings.enhancer:
        steps[f"after {settings.enhancer}"] = batch(1, settings.enhancer)[0][0]
    tiles = f", in tiles of {settings.tile} px" if settings.tile else ""
    caption = f"Preprocessing, to {settings.image_size} px{tiles}."
    yield Gallery(
        "preprocessing", caption, [Item(steps, samples[0].name)], 2 if len(steps) < 3 else 1
    )

    if subject.training:
        pictures, targets = batch(
            len(shown),
            settings.enhancer,
            augment=subject.training.augment,
            window=subject.config["data"]["init_args"].get("window"),
        )
        items = [
            Item({"": _labelled(picture, targets, row)}) for row, picture in enumerate(pictures)
        ]
        labels, names = subject.task.labels, subject.model.class_names
        legend = (
            {}
            if labels.is_whole_image
            else class_legend(names[1:] if labels.has_background else names)
        )
        caption = (
            "Training images, as augmented."
            if subject.training.augment.probs
            else "Training images."
        )
        yield Gallery("augmented", caption, items, 6, legend)


def _labelled(picture: Image.Image, targets: Targets, row: int) -> Image.Image:
    size, picture = picture.size, picture.resize((_CELL, _CELL))
    if targets.semantic is not None:
        labels = targets.semantic[row].numpy()
        return tinted(picture, labels * (labels != IGNORE))
    if targets.instances is not None:
        picture = tinted(picture, targets.instances[row].numpy())
    valid = targets.valid[row]
    colours = list(map(colour_of, targets.labels[row, valid].tolist()))
    draw_boxes(picture, size, targets.boxes[row, valid].numpy(), colours, width=2)
    return picture
