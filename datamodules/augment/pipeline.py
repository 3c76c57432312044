"""Augmentations chosen by name, applied in a fixed order."""

from collections.abc import Mapping, Sequence

import torch

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.preprocessing import middle
from lightning_plants.core.structures import Batch
from lightning_plants.datamodules.augment import colour, degrade, geometry, mixing
from lightning_plants.datamodules.augment.rng import BatchRng

NAMES = (*geometry.NAMES, *mixing.NAMES, *colour.NAMES, *degrade.NAMES)
DEFAULT_CHANCE = 0.5
_ALWAYS = {"resized_crop": 1.0}


class Augment:
    """Call it with a batch of square images from 0 to 255.

    Args:
        names: The augmentations to use.
        probs: The share of images that one of them applies to, where that is not a half
            or, for resized_crop, all.
        side: Of the images that come out, where the canvases are larger.
    """

    def __init__(
        self,
        names: Sequence[str],
        probs: Mapping[str, float] | None = None,
        side: int | None = None,
    ) -> None:
        probs, self.side = {**_ALWAYS, **(probs or {})}, side
        for name in (*names, *probs):
            if name not in NAMES:
                raise unknown_name("augmentation", name, NAMES)
        for name, chance in probs.items():
            require(0 <= chance <= 1, f"The chance of '{name}' is {chance}. Give 0 to 1.")
        self.probs = {name: probs.get(name, DEFAULT_CHANCE) for name in names}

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
        return batch._replace(images=degrade.degrade(batch.images, rng))
