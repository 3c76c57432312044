"""Seeding each step, so that a resumed run repeats an unbroken one."""

import zlib
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, Trainer

from lightning_plants.core.system.distributed import current_rank

if TYPE_CHECKING:
    from lightning_plants.training.module import PlantModule


class StepSeeding(Callback):
    """Makes masks, dropout and sampling depend on the seed, the rank and the step alone.

    It leaves a run on a user's DataLoader alone, as that cannot be resumed exactly anyway.
    """

    def on_train_batch_start(
        self, trainer: Trainer, module: PlantModule, batch: Any, batch_idx: int
    ) -> None:
        if module.data is not None:
            place = module.data.seed, current_rank().number, trainer.current_epoch, batch_idx
            torch.default_generator.manual_seed(seed := zlib.crc32(repr(place).encode()))
            if module.device.type == "cuda":
                torch.cuda.manual_seed(seed)
