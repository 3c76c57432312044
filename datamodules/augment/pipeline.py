"""Augmentations chosen by name, applied in a fixed order."""

from collections.abc import Mapping, Sequence

import torch

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.structures import Batch
from lightning_plants.datamodules.augment import colour, degrade, geometry, mixing
from lightning_plants.datamodules.augment.dice import Dice

NAMES = (*geometry.NAMES, *mixing.NAMES, *colour.NAMES, *degrade.NAMES)
DEFAULT_CHANCE = 0.5


class Augment:
    """Call it with a batch of square images from 0 to 255.

    Args:
        names: The augmentations to use.
        chances: The share of images that one of them applies to, where that is not a half.
    """

    def __init__(self, names: Sequence[str], chances: Mapping[str, float] | None = None) -> None:
        chances = chances or {}
        for name in (*names, *chances):
            if name not in NAMES:
                raise unknown_name("augmentation", name, NAMES)
        for name, chance in chances.items():
            require(0 <= chance <= 1, f"The chance of '{name}' is {chance}. Give 0 to 1.")
        self.chances = {name: chances.get(name, DEFAULT_CHANCE) for name in names}

    def __call__(self, batch: Batch, generator: torch.Generator | None = None) -> Batch:
        dice = Dice(self.chances, generator, batch.images.device)
        batch = batch._replace(images=batch.images.float())
        if dice.uses(*geometry.NAMES):
            batch = geometry.warp(batch, dice)
        if dice.uses("cutmix"):
            batch = mixing.cutmix(batch, dice)
        if dice.uses("mixup"):
            batch = mixing.mixup(batch, dice)
        if dice.uses(*colour.NAMES):
            batch = batch._replace(images=colour.recolour(batch.images, dice))
        return batch._replace(images=degrade.degrade(batch.images, dice))
