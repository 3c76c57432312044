"""The tensors that pass between data, backbones, heads and tasks.

Shape letters: B images, M object slots, N objects, K classes, C channels, H and W pixels or cells.
Boxes are always xyxy in pixels, and labels count from 0 with no background class.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lightning_plants.core.samples import Sample


class FeatureSpec(NamedTuple):
    """One feature map: its channels, and how many image pixels one cell spans."""

    channels: int
    stride: int


class Needs(NamedTuple):
    """What a head asks of the parts before it."""

    strides: tuple[int, ...]  # of the maps that it reads; none for the pooled features
    default_neck: str | None
    takes_last_stage: bool = False  # of the backbone, to run it on each region
    pyramid_width: int | None = None  # of every level, where a simple pyramid has to make them
    drops_unused_stages: bool = False  # not by default, as stored models hold their weights


class Features(NamedTuple):
    """What a backbone returns."""

    maps: tuple[Tensor, ...]  # each (B, C, H / stride, W / stride), fine to coarse
    pooled: Tensor  # (B, C): the class token, or the average of the last map
    image_size: tuple[int, int]  # (H, W)
    images: Tensor | None = None  # added after the backbone, for heads that want fine detail

    @classmethod
    def from_maps(cls, maps: list[Tensor] | tuple[Tensor, ...], images: Tensor) -> Features:
        """Features of a backbone that has no class token."""
        return cls(tuple(maps), maps[-1].mean((2, 3)), (images.shape[2], images.shape[3]))


class Targets(NamedTuple):
    """The truth of a batch, with objects padded so that shapes do not depend on the data."""

    boxes: Tensor  # (B, M, 4) float32
    labels: Tensor  # (B, M) int64
    valid: Tensor  # (B, M) bool, false for padding
    instances: Tensor | None = None  # (B, H, W) int64: 0, or the slot + 1 of the pixel's object
    semantic: Tensor | None = None  # (B, H, W) uint8: the pixel's label, or IGNORE
    classes: Tensor | None = None  # (B, K) float32: the whole image's class, as shares of 1
    values: Tensor | None = None  # (B, V) float32: numbers of the whole image


OBJECT_FIELDS = ("boxes", "labels", "valid")  # those of `Targets` that have a slot for each object
IMAGE_FIELDS = ("classes", "values")  # those that have a row for each image


class Batch(NamedTuple):
    """Images and their objects, on one device."""

    images: Tensor  # (B, 3, H, W): 0 to 255 until preprocessing normalises them
    targets: Targets
    sizes: Tensor  # (B, 2) float32: width and height of the photo on its padded canvas
    samples: Sequence[Sample] = ()  # that the images show, unless they are augmented
    indices: Sequence[int] = ()  # of those samples in their split, which sort the ranks' results


@dataclass(frozen=True)
class Detections:
    """The objects found in one image, best first. Indexing filters all fields together."""

    boxes: Tensor  # (N, 4)
    scores: Tensor  # (N,) in [0, 1]
    labels: Tensor  # (N,) int64
    masks: Tensor | None = None  # (N, S, S) probabilities, each stretched over its box

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def concatenated(cls, parts: Sequence[Detections]) -> Detections:
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(torch.cat(field) for field in fields if field[0] is not None))

    def __getitem__(self, keep: Tensor | slice) -> Detections:
        return self._mapped(lambda field: field[keep])

    def to(self, device: torch.device | str) -> Detections:
        return self._mapped(lambda field: field.to(device))

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> Detections:
        masks = None if self.masks is None else change(self.masks)
        return Detections(change(self.boxes), change(self.scores), change(self.labels), masks)


# What a head finds in a whole batch, and what an exported graph gives. Either one tensor with a row
# for each image, such as the (B, K) or (B, K, H, W) probabilities `chances`; or the fields of
# `Detections` with `images`, the rising (N,) image of each object.
Outputs = dict[str, Tensor]


def by_image(outputs: Outputs, count: int) -> list[Any]:
    """Split a batch's outputs into the `Detections` or the tensor of each of `count` images."""
    if "images" not in outputs:
        (rows,) = outputs.values()
        return list(rows)
    sizes = outputs["images"].bincount(minlength=count).tolist()
    fields = (
        outputs[k].split(sizes) for k in ("boxes", "scores", "labels", "masks") if k in outputs
    )
    return list(map(Detections, *fields))


class BatchHead(nn.Module):
    """A head that finds things in the whole batch at once, and so can be exported."""

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        raise NotImplementedError

    def predict(self, features: Features, threshold: float = 0.001) -> list[Any]:
        return by_image(self.outputs(features, threshold), len(features.pooled))
