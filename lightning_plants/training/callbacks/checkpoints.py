"""`last.ckpt`: saved by the clock and on a signal, at moments from which a run goes on exactly."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_plants.core.errors import require
from lightning_plants.core.system.distributed import gathered, largest
from lightning_plants.core.system.files import atomic
from lightning_plants.models.file import read_checkpoint
from lightning_plants.training.callbacks.averaging import WeightEMA
from lightning_plants.training.callbacks.divergence import check_finite
from lightning_plants.training.lightning_internals import (
    Position,
    batches_done,
    position_of,
    start_at,
)
from lightning_plants.training.module import PlantModule

REQUEUE = getattr(signal, "SIGUSR1", None)  # what SLURM is asked to send before the time is up
_SECONDS = 60.0
_STEPS_ON_GPUS = 16
_SHARE = 0.02  # of the run's time, at most


class Stopped(Exception):
    """A signal has stopped the run. It is raised on every rank, once the checkpoint is saved."""

    def __init__(self, number: int) -> None:
        self.number = number


def read_position(path: Path, ranks: int) -> Position:
    """Where a checkpoint stands. One that cannot be resumed is refused."""
    checkpoint = read_checkpoint(path)
    require(
        checkpoint.get("ranks", ranks) == ranks,
        f"{path} was trained on {checkpoint.get('ranks')} devices, not {ranks}, so its steps "
        "would change. Resume on as many.",
    )
    return position_of(checkpoint)


class LastCheckpoint(Callback):
    """Saves after the first and the last epoch, by elapsed time, and when a signal stops the run.

    Args:
        path: The file; None to stop without one.
        seconds: Between saves. By default a minute, or longer if saving is slow.
    """

    def __init__(self, path: Path | None, seconds: float | None = None) -> None:
        self.path, self._seconds = path, seconds
        self.held: Position | None = None  # by the file
        self._position, self._signal, self._stop = Position(0), 0, 0

    def on_train_start(self, trainer: Trainer, module: PlantModule) -> None:
        """Take over the signals, as Lightning's own handlers can hang a job of several ranks."""
        require(
            len(set(gathered(trainer.global_step))) == 1,
            "Not every node sees the checkpoint. Keep the run folder on a disk that they share.",
        )
        self._deadline = time.monotonic() + (_SECONDS if self._seconds is None else self._seconds)
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (signal.SIGINT, signal.SIGTERM, REQUEUE)):
                signal.signal(number, self._note)  # Lightning puts the earlier ones back

    def _note(self, number: int, _: Any) -> None:
        if self._signal == number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self._signal = self._signal or number

    def on_train_batch_start(
        self, trainer: Trainer, module: PlantModule, batch: Any, index: int
    ) -> None:
        # The ranks' agreement makes the host wait for their GPUs, so it is not sought at each step.
        steps = _STEPS_ON_GPUS if trainer.world_size > 1 and module.device.type == "cuda" else 1
        if index and index % (steps * trainer.accumulate_grad_batches) == 0:
            self._save_if_wanted(trainer, module, Position(trainer.current_epoch, index))
            self._stop_if_asked()

    def on_validation_batch_start(
        self, trainer: Trainer, module: PlantModule, batch: Any, index: int, loader: int = 0
    ) -> None:
        if not trainer.sanity_checking and (done := batches_done(trainer)) is not None:
            self._save_if_wanted(
                trainer, module, Position(trainer.current_epoch, done, True), False
            )
            self._stop_if_asked()

    def on_train_epoch_end(self, trainer: Trainer, module: PlantModule) -> None:
        position = Position(trainer.current_epoch + 1, ended=trainer.should_stop)
        is_last = position.epoch == trainer.max_epochs or trainer.global_step == trainer.max_steps
        must_save = is_last or position.ended or position.epoch == 1
        self._save_if_wanted(trainer, module, position, True if must_save else None)

    def _stop_if_asked(self, *_: Any) -> None:
        if self._stop:
            raise Stopped(self._stop)

    # A stop at an epoch's end waits for these, by when the loggers have that epoch's losses.
    on_train_epoch_start = on_train_end = _stop_if_asked

    def _save_if_wanted(
        self, trainer: Trainer, module: PlantModule, at: Position, wanted: bool | None = None
    ) -> None:
        """Save on a signal, or if `wanted`, which by default the clock decides. All ranks agree."""
        wanted = time.monotonic() >= self._deadline if wanted is None else wanted
        self._stop, saves = largest([self._signal, wanted], module.device)
        if self.path and (self._stop or saves):
            started, self._position = time.monotonic(), at
            for callback in trainer.callbacks:  # type: ignore[attr-defined]
                if isinstance(callback, WeightEMA):
                    callback.publish()
            check_finite(trainer, module)
            trainer.save_checkpoint(self.path, weights_only=False)
            self.held, now = at, time.monotonic()
            usual = max(_SECONDS, (now - started) / _SHARE)
            self._deadline = now + (usual if self._seconds is None else self._seconds)

    def on_save_checkpoint(
        self, trainer: Trainer, module: PlantModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint |= {"position": list(self._position), "ranks": trainer.world_size}

    def on_load_checkpoint(
        self, trainer: Trainer, module: PlantModule, checkpoint: dict[str, Any]
    ) -> None:
        self.held = position_of(checkpoint)
        start_at(trainer, checkpoint)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a checkpoint whole or not at all. With Lightning's, a kill can cost the old file."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomic(Path(path)) as partial, partial.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # in which torch buries a failed write
                raise (
                    error.__context__ if isinstance(error.__context__, OSError) else error
                ) from None
