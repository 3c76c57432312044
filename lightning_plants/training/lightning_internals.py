"""Every use of Lightning's private interfaces. pyproject.toml pins the version that they fit.

Lightning's own restart replays or skips hooks, by the moment of the save and the kind of limit.
So `start_at` drops its loop state, and a resumed run is a fresh one whose counters start higher.
"""

import atexit
from typing import Any, NamedTuple

from lightning.fabric.utilities.distributed import _destroy_dist_connection
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger


class Position(NamedTuple):
    """Where a run stands."""

    epoch: int  # the one under way, from 0
    batch: int = 0  # how many of its batches are done
    validates: bool = False  # whether the validation after them is still to come
    ended: bool = False  # whether a callback has stopped the run for good

    def __str__(self) -> str:
        return (
            f"epoch {self.epoch + 1}, batch {self.batch}" if self.batch else f"epoch {self.epoch}"
        )


def position_of(checkpoint: dict[str, Any]) -> Position:
    """Read a checkpoint's position. One that states none was saved at an epoch's end."""
    return Position(*checkpoint.get("position", [checkpoint["epoch"] + 1]))


def start_at(trainer: Trainer, checkpoint: dict[str, Any]) -> None:
    """Set the loops' counters and the data to a checkpoint's position."""
    position, epochs = position_of(checkpoint), trainer.fit_loop
    batches = epochs.epoch_loop
    done = checkpoint.pop("loops")["fit_loop"]["epoch_loop.batch_progress"]["total"]["completed"]
    epochs.epoch_progress.increment_by(position.epoch)
    steps = batches.automatic_optimization.optim_progress.optimizer.step.total
    steps.ready = steps.completed = batches._batches_that_stepped = checkpoint["global_step"]
    trainer.should_stop = position.ended
    progress = batches.batch_progress
    progress.increment_by(done - position.batch)

    def skip_ahead() -> None:
        del progress.reset_on_run
        progress.reset_on_run()
        progress.increment_by(position.batch - position.validates)

    # Lightning validates only after a batch, so the loader gives an empty one where one is owed.
    progress.reset_on_run = skip_ahead  # type: ignore[method-assign]
    trainer.datamodule.resume_at(position.batch, position.validates)  # type: ignore[attr-defined]


def batches_done(trainer: Trainer) -> int | None:
    """How many of the epoch's batches are done; None while gradients wait for their step."""
    loop = trainer.fit_loop
    return None if loop._should_accumulate() else loop.epoch_loop.batch_idx + 1


def batches_per_epoch(trainer: Trainer) -> float:
    """The length of the training loader, which Lightning may not have asked for yet."""
    if trainer.train_dataloader is None:
        trainer.fit_loop.setup_data()
    return trainer.num_training_batches


def running_trainer(module: LightningModule) -> Trainer | None:
    """The trainer that is running a module, if any."""
    trainer = module._trainer
    return trainer if trainer and trainer.state.status == "running" else None


def _source(trainer: Trainer) -> Any:
    return getattr(trainer, f"{trainer.state.fn.value}_loop")._data_source  # type: ignore[union-attr]


def data_source(trainer: Trainer) -> Any:
    """The DataModule or the loader that the trainer's present call was given."""
    return _source(trainer).instance


def data_loader(trainer: Trainer) -> Any:
    """The loader of the trainer's present call; for `fit`, that of training."""
    return _source(trainer).dataloader()


def active_loader(trainer: Trainer) -> Any:
    """The loader whose batch is under way."""
    return trainer._active_loop._combined_loader.flattened[0]  # type: ignore[union-attr]


def skip_exchange_at_exit() -> None:
    """Keep this process from ending NCCL's group alone, which can hang and ignores Ctrl-C."""
    atexit.unregister(_destroy_dist_connection)


def drop_init_arguments(logger: WandbLogger, *names: str) -> None:
    """Keep Lightning from passing these arguments to `wandb.init`."""
    for name in names:
        logger._wandb_init.pop(name, None)
