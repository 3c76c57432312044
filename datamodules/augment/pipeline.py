"""Augmentations chosen by name, applied in a fixed order."""

from collections.abc import Callable, Collection, Mapping, Sequence

import torch
from torch import Tensor

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.preprocessing import middle
from lightning_plants.core.registry import AUGMENTATIONS, is_import_path
from lightning_plants.core.structures import Batch, Targets
from lightning_plants.datamodules.augment import colour, degrade, geometry, mixing
from lightning_plants.datamodules.augment.rng import BatchRng

NAMES = (*geometry.NAMES, *mixing.NAMES, *colour.NAMES, *degrade.NAMES)
DEFAULT_CHANCE = 0.5
_ALWAYS = {"resized_crop": 1.0}

# A user's own. It changes every image of the batch, and returns the images or the whole batch.
Augmentation = Callable[[Batch, BatchRng], Batch | Tensor]


class Augment:
    """Call it with a batch of square images from 0 to 255.

    Args:
        names: The augmentations to use. A user's own, by name or as functions, come last.
        probs: The share of images that one of them applies to, where that is not a half
            or, for resized_crop, all.
        side: Of the images that come out, where the canvases are larger.
    """

    def __init__(
        self,
        names: Sequence[str | Augmentation],
        probs: Mapping[str, float] | None = None,
        side: int | None = None,
    ) -> None:
        probs, self.side = {**_ALWAYS, **(probs or {})}, side
        self._custom: dict[str, Augmentation] = {}
        for entry in names:
            if not isinstance(entry, str):
                self._custom[_name_of(entry, self._custom)] = entry
            elif entry not in NAMES:
                self._custom[entry] = _registered(entry)
        for name, prob in probs.items():
            if name not in (*NAMES, *self._custom):
                _registered(name)
            require(0 <= prob <= 1, f"The chance of '{name}' is {prob}. Give 0 to 1.")
        used = [*(name for name in names if name in NAMES), *self._custom]
        self.probs = {str(name): probs.get(str(name), DEFAULT_CHANCE) for name in used}

    def __call__(self, batch: Batch, generator: torch.Generator | None = None) -> Batch:
        rng = BatchRng(self.probs, generator, batch.images.device)
        batch = batch._replace(images=batch.images.float())
        canvas = batch.images.shape[-1]
        side = min(self.side or canvas, canvas)
        if rng.uses(*geometry.NAMES):
            batch = geometry.warp(batch, rng, side)
        elif canvas > side:
            batch = batch._replace(images=middle(batch.images, side))
        if rng.uses("cutmix"):
            batch = mixing.cutmix(batch, rng)
        if rng.uses("mixup"):
            batch = mixing.mixup(batch, rng)
        if rng.uses(*colour.NAMES):
            batch = batch._replace(images=colour.recolour(batch.images, rng))
        batch = batch._replace(images=degrade.degrade(batch.images, rng))
        for name, augmentation in self._custom.items():
            batch = _apply_to_some(augmentation, name, batch, rng)
        return batch


def _name_of(augmentation: Augmentation, taken: Collection[str]) -> str:
    """What a function is called in `augment_chances` and in the report."""
    name = getattr(augmentation, "__name__", type(augmentation).__name__)
    is_free = name.isidentifier() and name not in (*NAMES, *taken)
    return name if is_free else f"custom_{len(taken) + 1}"


def _registered(name: str) -> Augmentation:
    if not is_import_path(name) and name not in (known := AUGMENTATIONS.names()):
        raise unknown_name("augmentation", name, (*NAMES, *known), "Or give module:function.")
    return AUGMENTATIONS.find(name)


def _apply_to_some(augmentation: Augmentation, name: str, batch: Batch, rng: BatchRng) -> Batch:
    """Run a user's augmentation on a copy of the batch, and keep its result for a random share."""
    copies = (None if field is None else field.clone() for field in batch.targets)
    copy = batch._replace(images=batch.images.clone(), targets=Targets._make(copies))
    changed = augmentation(copy, rng)
    changed = copy._replace(images=changed) if isinstance(changed, Tensor) else changed
    applies = rng.applies(name, len(batch.images))

    def chosen(new: Tensor | None, old: Tensor | None) -> Tensor | None:
        if new is None or old is None:
            return old
        require(
            new.shape == old.shape,
            f"The augmentation '{name}' turns a tensor of shape {tuple(old.shape)} into one of "
            f"{tuple(new.shape)}. Keep the shapes, and drop objects through `targets.valid`.",
        )
        return torch.where(applies.view(-1, *[1] * (old.ndim - 1)), new.to(old.dtype), old)

    images, *fields = map(
        chosen, (changed.images, *changed.targets), (batch.images, *batch.targets)
    )
    assert images is not None
    return batch._replace(images=images, targets=Targets._make(fields))
