"""`last.ckpt`: saved by the clock and on a signal, at moments from which a run goes on exactly."""

import pickle
import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_plants import __version__
from lightning_plants.core.errors import UserError, first_line, newer_file, require
from lightning_plants.core.system.distributed import largest
from lightning_plants.core.system.files import atomic
from lightning_plants.training.callbacks.divergence import check_finite
from lightning_plants.training.position import Position, position_of, start_at

FORMAT_VERSION = 2  # version 1 has no `position`, `ranks` or epoch's losses
REQUEUE = getattr(signal, "SIGUSR1", None)  # what SLURM is asked to send before the time is up
_SECONDS = 60.0
_SHARE = 0.02  # of the run's time, at most


class Stopped(Exception):
    """By a signal, on every rank, once the checkpoint is saved."""

    def __init__(self, number: int) -> None:
        self.number = number


def read_position(path: Path, ranks: int) -> Position:
    """Refuse a checkpoint that cannot be resumed. It may hold only tensors and plain data."""
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        if checkpoint["format_version"] > FORMAT_VERSION:
            raise newer_file(path, checkpoint.get("written_by"))
        position = position_of(checkpoint)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, TypeError, OSError) as error:
        cause = "it holds code" if isinstance(error, pickle.UnpicklingError) else first_line(error)
        raise UserError(
            f"{path} is damaged, or is not a lightning_plants checkpoint ({cause[:150]}). "
            "Restore it, or remove it to start afresh."
        ) from error
    require(
        checkpoint.get("ranks", ranks) == ranks,
        f"{path} was trained on {checkpoint.get('ranks')} devices, not {ranks}, so its steps "
        "would change. Resume on as many.",
    )
    return position


class LastCheckpoint(Callback):
    """Saves after the first and the last epoch, by elapsed time, and when a signal stops the run.

    Args:
        path: The file; None to stop without one.
        seconds: Between saves. By default a minute, or longer if saving is slow.
    """

    def __init__(self, path: Path | None, seconds: float | None = None) -> None:
        self.path, self._seconds = path, seconds
        self.held: Position | None = None  # by the file
        self._position, self._signal = Position(0), 0

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        """Lightning's own handlers talk to the other ranks at once, and so can hang the job."""
        self._due = time.monotonic() + (_SECONDS if self._seconds is None else self._seconds)
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (signal.SIGINT, signal.SIGTERM, REQUEUE)):
                signal.signal(number, self._note)  # Lightning puts the earlier ones back

    def _note(self, number: int, _: Any) -> None:
        if self._signal == number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self._signal = self._signal or number

    def on_train_batch_start(self, trainer: Trainer, task: Any, batch: Any, index: int) -> None:
        if index and index % trainer.accumulate_grad_batches == 0:
            self._attend(trainer, task, Position(trainer.current_epoch, index))

    def on_validation_batch_start(
        self, trainer: Trainer, task: Any, batch: Any, index: int, loader: int = 0
    ) -> None:
        if not (trainer.sanity_checking or trainer.fit_loop._should_accumulate()):
            done = trainer.fit_loop.epoch_loop.batch_idx + 1
            self._attend(trainer, task, Position(trainer.current_epoch, done, True), False)

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        position = Position(trainer.current_epoch + 1, ended=trainer.should_stop)
        is_last = position.epoch == trainer.max_epochs or trainer.global_step == trainer.max_steps
        self._attend(
            trainer, task, position, is_last or position.ended or position.epoch == 1 or None
        )

    def _attend(
        self, trainer: Trainer, task: Any, at: Position, is_due: bool | None = None
    ) -> None:
        """All ranks agree on whether to save and to stop. `is_due` overrules the clock."""
        is_due = time.monotonic() >= self._due if is_due is None else is_due
        number, saves = largest([self._signal, is_due], task.device)
        if self.path and (number or saves):
            started, self._position = time.monotonic(), at
            task.publish_average()
            check_finite(trainer, task)
            trainer.save_checkpoint(self.path, weights_only=False)
            self.held, now = at, time.monotonic()
            usual = max(_SECONDS, (now - started) / _SHARE)
            self._due = now + (usual if self._seconds is None else self._seconds)
        if number:
            raise Stopped(number)

    def on_save_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"format_version": FORMAT_VERSION, "written_by": __version__}
        checkpoint |= {"position": list(self._position), "ranks": trainer.world_size}

    def on_load_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        self.held = position_of(checkpoint)
        start_at(trainer, checkpoint)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through TMPDIR, and a kill or a full disk costs the old file."""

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
