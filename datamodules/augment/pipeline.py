"""Augmentations chosen by name, applied in a fixed order."""

from collections.abc import Mapping, Sequence

import torch

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.preprocessing import middle
from lightning_plants.core.structures import Batch
from lightning_plants.datamodules.augment import colour, degrade, geometry, mixing
from lightning_plants.datamodules.augment.dice import Dice

NAMES = (*geometry.NAMES, *mixing.NAMES, *colour.NAMES, *degrade.NAMES)
DEFAULT_CHANCE = 0.5
_ALWAYS = {"resized_crop": 1.0}


class Augment:
    """Call it with a batch of square images from 0 to 255.

    Args:
        names: The augmentations to use.
        chances: The share of images that one of them applies to, where that is not a half
            or, for resized_crop, all.
        side: Of the images that come out, where the canvases are larger.
    """

    def __init__(
        self,
        names: Sequence[str],
        chances: Mapping[str, float] | None = None,
        side: int | None = None,
    ) -> None:
        chances, self.side = {**_ALWAYS, **(chances or {})}, side
        for name in (*names, *chances):
            if name not in NAMES:
                raise unknown_name("augmentation", name, NAMES)
        for name, chance in chances.items():
            require(0 <= chance <= 1, f"The chance of '{name}' is {chance}. Give 0 to 1.")
        self.chances = {name: chances.get(name, DEFAULT_CHANCE) for name in names}

    def __call__(self, batch: Batch, generator: torch.Generator | None = None) -> Batch:
        dice = Dice(self.chances, generator, batch.images.device)
        batch = batch._replace(images=batch.images.float())
        canvas = batch.images.shape[-1]
        side = min(self.side or canvas, canvas)
        if dice.uses(*geometry.NAMES):
            batch = geometry.warp(batch, dice, side)
        elif canvas > side:
            batch = batch._replace(images=middle(batch.images, side))
        if dice.uses("cutmix"):
            batch = mixing.cutmix(batch, dice)
        if dice.uses("mixup"):
            batch = mixing.mixup(batch, dice)
        if dice.uses(*colour.NAMES):
            batch = batch._replace(images=colour.recolour(batch.images, dice))
        return batch._replace(images=degrade.degrade(batch.images, dice))
