"""Where a run stands, and setting Lightning's loops there.

Lightning's own restart replays or skips hooks, by the moment of the save and the kind of limit.
So its loop state is dropped, and a resumed run is a fresh one whose counters start higher.
"""

from typing import Any, NamedTuple

from lightning.pytorch import Trainer


class Position(NamedTuple):
    epoch: int  # the one under way, from 0
    batch: int = 0  # how many of its batches are done
    validates: bool = False  # whether the validation after them is still due
    ended: bool = False  # whether a callback has stopped the run for good

    def __str__(self) -> str:
        return (
            f"epoch {self.epoch + 1}, batch {self.batch}" if self.batch else f"epoch {self.epoch}"
        )


def position_of(checkpoint: dict[str, Any]) -> Position:
    """Format version 1 has none, and was only ever saved at an epoch's end."""
    return Position(*checkpoint.get("position", [checkpoint["epoch"] + 1]))


def start_at(trainer: Trainer, checkpoint: dict[str, Any]) -> None:
    position, epochs, batches = (
        position_of(checkpoint),
        trainer.fit_loop,
        trainer.fit_loop.epoch_loop,
    )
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

    # Lightning validates only after a batch, so the loader gives an empty one where that is due.
    progress.reset_on_run = skip_ahead  # type: ignore[method-assign]
    trainer.datamodule.resume_at(position.batch, position.validates)  # type: ignore[attr-defined]
