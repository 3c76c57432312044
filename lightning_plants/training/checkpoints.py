"""Keeping a run's work: the best weights, the last checkpoint, and a stop before either spoils."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor

from lightning_plants.core.distributed import gathered
from lightning_plants.core.errors import UserError
from lightning_plants.core.files import atomic

FORMAT_VERSION = 1
_SAVE_SECONDS = 60.0
_SAVE_SHARE = 0.02  # of the run's time, at most
_CHECK_STEPS = 32


class Diverged(UserError):
    """The loss or the weights are no longer finite."""


class DivergenceGuard(Callback):
    """Stops a diverged run, on all ranks at once.

    Reading the loss waits for the device, so not every step does.
    """

    def on_train_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx % _CHECK_STEPS == 0:
            self._stop_unless(math.isfinite(task.train_losses.means()["loss"]), trainer)

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        weights = [x for x in task.average.state_dict().values() if x.is_floating_point()]
        largest = torch.nn.utils.get_total_norm(weights, math.inf).item()
        self._stop_unless(
            math.isfinite(largest + task.train_losses.means().get("loss", 0)), trainer
        )

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        if not task.val_metrics:
            self.on_validation_start(trainer, task)

    @staticmethod
    def _stop_unless(finite: bool, trainer: Trainer) -> None:
        if not all(gathered(finite)):
            raise Diverged(
                f"The loss turned NaN in epoch {trainer.current_epoch + 1}, so the run has "
                "stopped. Lower --model.lr, or try --trainer.precision 32-true."
            )


class BestWeights(Callback):
    """Holds the averaged weights of the epoch that scored best on validation."""

    def __init__(self) -> None:
        self.score, self.epoch, self.threshold = -math.inf, 0, 0.0
        self.weights: dict[str, Tensor] = {}

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        if task.val_metrics:  # of a probe that was solved before the first epoch
            self._offer(task, 0)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if not trainer.sanity_checking:
            self._offer(task, trainer.current_epoch + 1)

    def _offer(self, task: Any, epoch: int) -> None:
        if task.score >= self.score:
            self.score, self.epoch = task.score, epoch
            self.threshold = task.average.threshold
            self.weights.clear()
            self.weights |= {
                k: v.to("cpu", copy=True) for k, v in task.average.state_dict().items()
            }

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("score", "epoch", "threshold", "weights")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class LastCheckpoint(Callback):
    """Saves after the first epoch, the last, and by elapsed time, so short epochs do not stall."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.epoch = 0  # the one that the file holds
        self._due = 0.0

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        is_due = gathered(time.monotonic() >= self._due)[0]  # every rank takes part in a save
        if is_last or trainer.global_step == trainer.max_steps or is_due:
            started = time.monotonic()
            trainer.save_checkpoint(self.path, weights_only=False)
            self.epoch, now = trainer.current_epoch + 1, time.monotonic()
            self._due = now + max(_SAVE_SECONDS, (now - started) / _SAVE_SHARE)

    def on_save_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = FORMAT_VERSION


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through TMPDIR, and a kill or a full disk costs the old file."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomic(Path(path)) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)
