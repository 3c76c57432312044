"""Stopping a run before NaN spoils its checkpoint or its best weights."""

import math
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, Trainer

from lightning_plants.core.errors import UserError
from lightning_plants.core.system.distributed import gathered

if TYPE_CHECKING:
    from lightning_plants.training.module import PlantModule

_CHECK_STEPS = 32


class Diverged(UserError):
    """The loss or the weights are no longer finite."""


class DivergenceGuard(Callback):
    """Stops a diverged run, on all ranks at once.

    Reading the loss waits for the device, so not every step does.
    """

    def on_train_batch_end(
        self, trainer: Trainer, module: PlantModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx % _CHECK_STEPS == 0:
            _stop_unless(math.isfinite(module.train_losses.means().get("loss", 0)), trainer)

    def on_validation_start(self, trainer: Trainer, module: PlantModule) -> None:
        check_finite(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: PlantModule) -> None:
        if not module.val_metrics:
            check_finite(trainer, module)


def check_finite(trainer: Trainer, module: PlantModule) -> None:
    """Stop unless the averaged weights and the epoch's loss are finite. Every rank must call it."""
    weights = [x for x in module.average.state_dict().values() if x.is_floating_point()]
    largest = torch.nn.utils.get_total_norm(weights, math.inf).item()
    _stop_unless(math.isfinite(largest + module.train_losses.means().get("loss", 0)), trainer)


def _stop_unless(finite: bool, trainer: Trainer) -> None:
    if not all(gathered(finite)):
        raise Diverged(
            f"The loss turned NaN in epoch {trainer.current_epoch + 1}, so the run has "
            "stopped. Lower --model.lr, or try --trainer.precision 32-true."
        )
