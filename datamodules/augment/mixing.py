"""Mixup and CutMix: each image is joined with the one before it in the batch."""

import torch
from torch import Tensor

from lightning_plants.core.boxes import areas
from lightning_plants.core.samples import IGNORE, MIN_VISIBLE
from lightning_plants.core.structures import IMAGE_FIELDS, OBJECT_FIELDS, Batch, Targets
from lightning_plants.datamodules.augment.degrade import inside
from lightning_plants.datamodules.augment.geometry import without_dropped
from lightning_plants.datamodules.augment.rng import BatchRng

NAMES = ("mixup", "cutmix")


def mixup(batch: Batch, rng: BatchRng) -> Batch:
    """Both images show, with both sets of objects. A mask pixel stays its own image's object's."""
    count, base = len(batch.images), batch.targets
    applies = rng.applies("mixup", count, 1, 1)
    # Beta(8, 8), from two sums of eight exponential draws.
    first, second = rng.uniform(1e-7, 1, 2, count, 8).log().sum(-1)
    share = (first / (first + second))[:, None, None] * applies
    images = batch.images.lerp(batch.images.roll(1, 0), share[:, None])
    other = _previous(base)
    other = other._replace(valid=other.valid & applies[..., 0])
    takes_instance = takes_class = applies
    if base.instances is not None:
        takes_instance = applies & (base.instances == 0)
    if base.semantic is not None and other.semantic is not None:
        has_plant = (other.semantic != 0) & (other.semantic != IGNORE)
        takes_class = applies & has_plant & ((base.semantic == 0) | (base.semantic == IGNORE))
    return batch._replace(
        images=images, targets=_join(base, other, takes_instance, takes_class, share[:, 0])
    )


def cutmix(batch: Batch, rng: BatchRng) -> Batch:
    """A rectangle of the other image is pasted in with its objects, and hides those beneath."""
    count, side, base = len(batch.images), batch.images.shape[-1], batch.targets
    size = (rng.uniform(0.3, 0.7, count, 2) * side).round() * rng.applies("cutmix", count, 1)
    corner = (rng.uniform(0, 1, count, 2) * (side - size)).round()
    patch = torch.cat([corner, corner + size], -1)
    pasted = inside(patch, side)
    images = torch.where(pasted[:, None], batch.images.roll(1, 0), batch.images)

    low, high = corner.tile(2)[:, None], (corner + size).tile(2)[:, None]
    other = _previous(base)
    shown = other.boxes.clamp(low, high)
    in_patch = areas(shown) > MIN_VISIBLE * areas(other.boxes)
    other = other._replace(boxes=shown, valid=other.valid & in_patch)
    hidden = base.boxes.clamp(low, high)
    in_sight = areas(hidden) < (1 - MIN_VISIBLE) * areas(base.boxes)
    base = base._replace(boxes=_trimmed(base.boxes, hidden), valid=base.valid & in_sight)
    share = size.prod(1, keepdim=True) / side**2
    return batch._replace(images=images, targets=_join(base, other, pasted, pasted, share))


def _trimmed(boxes: Tensor, hidden: Tensor) -> Tensor:
    """A box loses a hidden strip that runs its whole width or height along one side."""
    flush = hidden == boxes
    spans_other_axis = (flush[..., :2] & flush[..., 2:]).flip(-1).tile(2)
    return torch.where(flush & spans_other_axis, hidden.roll(2, -1), boxes)


def _previous(targets: Targets) -> Targets:
    return Targets(*(None if field is None else field.roll(1, 0) for field in targets))  # type: ignore[arg-type]


def _join(
    base: Targets, other: Targets, takes_instance: Tensor, takes_class: Tensor, share: Tensor
) -> Targets:
    """Join two images' targets. Masks take the other's pixels where told; rows take a share."""
    joined = Targets(*(torch.cat([getattr(base, k), getattr(other, k)], 1) for k in OBJECT_FIELDS))
    if base.instances is not None and other.instances is not None:
        moved = other.instances + base.valid.shape[1] * (other.instances > 0)
        instances = torch.where(takes_instance, moved, base.instances)
        joined = joined._replace(instances=without_dropped(instances, joined.valid))
    if base.semantic is not None and other.semantic is not None:
        joined = joined._replace(semantic=torch.where(takes_class, other.semantic, base.semantic))
    for name in IMAGE_FIELDS:
        if (rows := getattr(base, name)) is not None:
            joined = joined._replace(**{name: rows.lerp(getattr(other, name), share)})
    return joined
