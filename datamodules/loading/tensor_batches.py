"""Batches from a user's own DataLoader, in torchvision's conventions, turned into ours.

A batch is `(images, targets)`, or images alone. Images are a (B, C, H, W) tensor or a list of
(C, H, W) ones. Targets are class indices, numbers, (H, W) masks of class indices, or dicts of xyxy
`boxes`, `labels` that count from 1, and perhaps (N, H, W) `masks`.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.core import labels as kinds
from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import PAD
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import IGNORE, Sample
from lightning_plants.core.structures import Batch, Targets
from lightning_plants.core.task import Task
from lightning_plants.datamodules.formats.class_names import BACKGROUND_NAMES
from lightning_plants.datamodules.loading.loader import pad_targets
from lightning_plants.datamodules.matching import class_table, require_known
from lightning_plants.datamodules.shapes import encode_runs

PixelRange = Literal["bytes", "unit", "normalised"]

_SURVEYED = 64  # batches that show the boxes' sizes and the numbers' spread well enough


def unpack(raw: Any) -> tuple[list[Tensor], list[Any]]:
    """A batch's (C, H, W) images, and each one's target or None."""
    is_pair = isinstance(raw, list | tuple) and not (torch.is_tensor(raw[0]) and raw[0].ndim == 3)
    pair: Any = (*raw, None)[:2] if is_pair else (raw, None)
    images, targets = pair
    images = [images] if torch.is_tensor(images) and images.ndim == 3 else list(images)
    require(
        all(
            torch.is_tensor(image) and image.ndim == 3 and len(image) in (1, 3) for image in images
        ),
        "Give images as a (batch, 3, height, width) tensor, or a list of (3, height, width) ones.",
    )
    if isinstance(targets, Mapping):  # as the default collate function stacks dicts
        targets = [{key: rows[i] for key, rows in targets.items()} for i in range(len(images))]
    return images, [None] * len(images) if targets is None else list(targets)


def pixel_range(images: Sequence[Tensor]) -> PixelRange:
    """Whether a batch runs from 0 to 255, from 0 to 1, or is normalised already."""
    low, high = min(float(image.min()) for image in images), max(float(x.max()) for x in images)
    if not images[0].is_floating_point() or (low >= 0 and high > 4):
        return "bytes"
    return "unit" if low > -0.01 and high < 1.01 else "normalised"


def stated_classes(loader: Any, labels: kinds.LabelKind) -> list[str] | None:
    """The `classes` of a loader's data set, as `ImageFolder` has them, if it states any."""
    while loader is not None and not hasattr(loader, "classes"):
        loader = getattr(loader, "dataset", None)  # a Subset holds another
    names = None if loader is None else list(map(str, loader.classes))
    return names[1:] if names and labels.has_objects and names[0] in BACKGROUND_NAMES else names


def survey(
    loader: Iterable[Any], labels: kinds.LabelKind, class_names: Sequence[str] | None
) -> tuple[list[Sample], list[str], int]:
    """What a new model takes from a loader: samples, class names and an image size.

    Where nothing names the classes, all batches are read to count them.
    """
    names = class_names or stated_classes(loader, labels)
    names = ["value"] if labels == kinds.IMAGE_VALUE and not names else names
    is_known = names or labels == kinds.NO_LABELS
    samples = [
        _sample(image, target, labels, number=0)
        for raw in itertools.islice(loader, _SURVEYED if is_known else None)
        for image, target in zip(*unpack(raw), strict=True)
    ]
    require(bool(samples), "The DataLoader gives no images.")
    count = max((label + 1 for sample in samples for label in sample.classes), default=0)
    numbers = range(1, count + 1) if labels.has_objects else range(count)
    side = 32 * math.ceil(np.median([max(sample.size) for sample in samples]) / 32)
    return samples, list(names or map(str, numbers)), side


def _sample(image: Tensor, target: Any, labels: kinds.LabelKind, number: int) -> Sample:
    """An image's labels, in its own pixels. It has no file."""
    size = image.shape[2], image.shape[1]
    sample = Sample(Path(), str(number), size, np.zeros((0, 4), np.float32), np.zeros(0, np.int64))
    try:
        if target is None or labels == kinds.NO_LABELS:
            return sample
        if labels == kinds.IMAGE_CLASS:
            sample.label = int(target)
        elif labels == kinds.IMAGE_VALUE:
            sample.value = float(target)
        elif labels == kinds.PIXEL_CLASSES:
            present = target.reshape(size[::-1]).unique().long().cpu().numpy()
            sample.labels = present[present != IGNORE]
        else:
            sample.boxes = target["boxes"].float().cpu().numpy().reshape(-1, 4)
            sample.labels = target["labels"].long().cpu().numpy() - 1
        if labels == kinds.OUTLINES:
            sample.shapes = [encode_runs(mask) for mask in target["masks"].bool().cpu().numpy()]
    except (TypeError, KeyError, IndexError, ValueError, AttributeError, RuntimeError) as error:
        raise UserError(
            f"The DataLoader's targets are not {labels.name} as torchvision has them ({error!r}). "
            "docs/python.md lists the conventions."
        ) from error
    require(
        min(sample.classes, default=0) >= 0,
        "The DataLoader has a label that is too low. As in torchvision, objects' labels count "
        "from 1, since 0 is the background, and other labels from 0.",
    )
    return sample


class TensorBatches:
    """Call it with each of one loader's batches, for a normalised `Batch` at the model's size.

    The range of the pixels is judged once, from the first batch.
    """

    def __init__(
        self,
        task: Task,
        preprocessing: Preprocessing,
        class_names: Sequence[str],
        data_names: Sequence[str] | None = None,
    ) -> None:
        self.task, self.preprocessing, self.class_names = task, preprocessing, class_names
        self._data_names = list(data_names or class_names)
        self._table = class_table(self._data_names, class_names, task.labels)
        self._range: PixelRange | None = None
        self._seen = 0

    def pixels(self, images: Sequence[Tensor]) -> list[Tensor]:
        """The images as (3, H, W) floats from 0 to 255."""
        self._range = self._range or pixel_range(images)
        scaled = [image.float().expand(3, -1, -1) for image in images]
        if self._range == "normalised":
            mean, std = self.preprocessing.mean, self.preprocessing.std
            mean_, std_ = (scaled[0].new_tensor(x)[:, None, None] for x in (mean, std))
            scaled = [image * std_ + mean_ for image in scaled]
        return scaled if self._range == "bytes" else [image * 255 for image in scaled]

    def next_indices(self, count: int) -> range:
        """Number the loader's next images."""
        self._seen += count
        return range(self._seen - count, self._seen)

    def __call__(self, raw: Any) -> Batch:
        (images, targets), preprocessing = unpack(raw), self.preprocessing
        indices = self.next_indices(len(images))
        samples = list(map(_sample, images, targets, itertools.repeat(self.task.labels), indices))
        require(
            not preprocessing.tile or all(max(s.size) <= preprocessing.tile for s in samples),
            f"This model takes tiles of {preprocessing.tile} px. Give it those, or a PlantData.",
        )
        for sample in samples:
            self._relabel(sample)
        canvases = torch.stack(
            [self._canvas(image, PAD, "bilinear") for image in self.pixels(images)]
        )
        objects = [
            (s.boxes * preprocessing.scale(s.size), s.labels[: len(s.boxes)]) for s in samples
        ]
        fields: Any = [torch.from_numpy(x).to(canvases.device) for x in pad_targets(objects)]
        truth = {} if targets[0] is None else self._truth(samples, targets, canvases.device)
        sizes = canvases.new_tensor([preprocessing.fitted(sample.size) for sample in samples])
        images = preprocessing.normalise(canvases)  # type: ignore[assignment]
        return Batch(images, Targets(*fields, **truth), sizes, samples, indices)  # type: ignore[arg-type]

    def _relabel(self, sample: Sample) -> None:
        names, table = self._data_names, self._table
        unknown = [
            names[k] if k < len(names) else str(k + self.task.labels.has_objects)
            for k in sorted(sample.classes)
            if k >= len(names) or table[k] < 0
        ]
        require_known(unknown, self.class_names, "The DataLoader")
        sample.labels = table[sample.labels]
        sample.label = None if sample.label is None else int(table[sample.label])

    def _truth(
        self, samples: list[Sample], targets: list[Any], device: torch.device
    ) -> dict[str, Tensor]:
        """The task's fields of `Targets`, beyond the boxes."""
        if self.task.labels != kinds.PIXEL_CLASSES:
            make = self.task.target_maker(samples, self.preprocessing, len(self.class_names))
            return {name: torch.from_numpy(x).to(device) for name, x in make(samples).items()}
        table = torch.full((IGNORE + 1,), IGNORE, device=device)
        table[: len(self._table)] = torch.from_numpy(self._table)
        masks = (table[mask.long()].view(1, *mask.shape[-2:]).float() for mask in targets)
        canvases = [self._canvas(mask, IGNORE, "nearest-exact") for mask in masks]
        return {"semantic": torch.cat(canvases).byte()}

    def _canvas(self, maps: Tensor, fill: float, mode: str) -> Tensor:
        """Fit (C, H, W) maps into the model's square, as `Preprocessing.letterbox` does a photo."""
        side, size = self.preprocessing.canvas_size, (maps.shape[2], maps.shape[1])
        width, height = self.preprocessing.fitted(size)
        if size == (self.preprocessing.image_size,) * 2:  # cropped already, if the model crops
            return F.pad(maps, [(side - size[0]) // 2] * 4)
        smooths = mode == "bilinear"
        (maps,) = F.interpolate(maps[None], (height, width), mode=mode, antialias=smooths)
        left, top = (max(0, (length - side) // 2) for length in (width, height))
        return F.pad(maps, (-left, side - width + left, -top, side - height + top), value=fill)
