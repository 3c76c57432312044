"""Stopping a run before NaN spoils its checkpoint or its best weights."""

import math
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from lightning_plants.core.errors import UserError
from lightning_plants.core.system.distributed import gathered

_CHECK_STEPS = 32


class Diverged(UserError):
    """The loss or the weights are no longer finite."""


class DivergenceGuard(Callback):
    """Stops a diverged run, on all ranks at once.

    DatasetReader the loss waits for the device, so not every step does.
    """

    def on_train_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx % _CHECK_STEPS == 0:
            _stop_unless(math.isfinite(task.train_losses.means().get("loss", 0)), trainer)

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        check_finite(trainer, task)

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        if not task.val_metrics:
            check_finite(trainer, task)


def check_finite(trainer: Trainer, task: Any) -> None:
    """Of the averaged weights and the epoch's loss. Every rank must call it."""
    weights = [x for x in task.average.state_dict().values() if x.is_floating_point()]
    largest = torch.nn.utils.get_total_norm(weights, math.inf).item()
    _stop_unless(math.isfinite(largest + task.train_losses.means().get("loss", 0)), trainer)


def _stop_unless(finite: bool, trainer: Trainer) -> None:
    if not all(gathered(finite)):
        raise Diverged(
            f"The loss turned NaN in epoch {trainer.current_epoch + 1}, so the run has "
            "stopped. Lower --model.lr, or try --trainer.precision 32-true."
        )
