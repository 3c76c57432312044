"""A row for each epoch, in `metrics.csv` and the loggers."""

import time
from pathlib import Path
from typing import Any

import psutil
from lightning.pytorch import Callback, Trainer

from lightning_plants.core.tables import write_csv


def seconds_since_launch() -> float:
    return time.time() - psutil.Process().create_time()


class History(Callback):
    """Records losses, scores and speed. Speed counts loading and augmenting, not validation.

    Every rank takes part. Only the first has a `path`.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.rows: list[dict[str, float]] = []
        self._images, self._seconds = 0, 0.0

    @property
    def images_per_second(self) -> float:
        """Over the whole run."""
        return self._images / self._seconds if self._seconds else 0.0

    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        self._started, self._validating = time.perf_counter(), 0.0

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        task.train_losses.means()  # waits for the device to finish its training steps
        self._paused = time.perf_counter()

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if not trainer.sanity_checking:
            self._validating += time.perf_counter() - self._paused

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        meter = task.train_losses.of_all_ranks()
        losses, images = meter.means(), meter.images
        seconds = time.perf_counter() - self._started - self._validating
        self._images, self._seconds = self._images + images, self._seconds + seconds
        row = {
            "epoch": trainer.current_epoch + 1,
            "seconds": round(seconds_since_launch(), 2),
            **{f"train/{name}": value for name, value in losses.items()},
            "train/images_per_second": round(images / seconds, 2),
            "train/lr": max(group["lr"] for group in trainer.optimizers[0].param_groups),
            **{f"val/{name}": value for name, value in task.val_metrics.items()},
        }
        self.rows.append(row)
        if self.path:
            columns = list({key: None for row in self.rows for key in row})
            write_csv(self.path, [columns, *([row.get(k) for k in columns] for row in self.rows)])
        for logger in trainer.loggers:
            logger.log_metrics(row, trainer.global_step)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "images": self._images, "seconds": self._seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self._images, self._seconds = state["rows"], state["images"], state["seconds"]
