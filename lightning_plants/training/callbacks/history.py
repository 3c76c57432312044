"""A row for each epoch, in `metrics.csv` and the loggers."""

import time
from pathlib import Path
from typing import Any

import psutil
from lightning.pytorch import Callback, Trainer

from lightning_plants.core.tables import write_csv
from lightning_plants.training.run_folder import HISTORY, read_history


class History(Callback):
    """Records losses, scores and speed. Speed counts loading and augmenting, not validation.

    Every rank takes part. Only the first has a `run` folder. A resumed run repeats the epochs
    since its checkpoint. Their rows stay in the file until then, and no logger gets them twice.
    """

    def __init__(self, run: Path | None) -> None:
        self.run, self._earlier = run, read_history(run) if run else []
        self.rows: list[dict[str, float]] = []
        self._launched = psutil.Process().create_time()
        self._images, self._seconds, self._epoch = 0.0, 0.0, [0.0, 0.0]

    @property
    def seconds(self) -> float:
        """Since launch, with the time that earlier launches took to reach the checkpoint."""
        return round(time.time() - self._launched, 2)

    @property
    def images_per_second(self) -> float:
        """Over the whole run."""
        return self._images / self._seconds if self._seconds else 0.0

    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        self._started = time.perf_counter()

    def on_train_batch_start(self, trainer: Trainer, task: Any, batch: Any, index: int) -> None:
        self._epoch[0] += len(batch.images) * trainer.world_size * task.data.window_share

    def _pause(self, task: Any) -> None:
        task.train_losses.means()  # waits for the device to finish its training steps
        self._epoch[1] += time.perf_counter() - self._started

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        if not trainer.sanity_checking:
            self._pause(task)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        self._started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        self._pause(task)
        (images, seconds), self._epoch = self._epoch, [0.0, 0.0]
        self._images, self._seconds = self._images + images, self._seconds + seconds
        trained = task.train_metrics | task.train_losses.of_all_ranks().means()
        row = {
            "epoch": trainer.current_epoch + 1,
            "seconds": self.seconds,
            **{f"train/{name}": value for name, value in trained.items()},
            "train/images_per_second": round(
                images / seconds if images else self.images_per_second, 2
            ),
            "train/lr": max(group["lr"] for group in trainer.optimizers[0].param_groups),
            **{f"val/{name}": value for name, value in task.val_metrics.items()},
        }
        self.rows.append(row)
        if self.run and row["epoch"] >= len(self._earlier):
            columns = list({key: None for row in self.rows for key in row})
            cells = ([row.get(key) for key in columns] for row in self.rows)
            write_csv(self.run / HISTORY, [columns, *cells])
        for logger in trainer.loggers if row["epoch"] > len(self._earlier) else ():
            logger.log_metrics(row, trainer.global_step)

    def state_dict(self) -> dict[str, Any]:
        totals = {"images": self._images, "seconds": self._seconds, "elapsed": self.seconds}
        return {"rows": self.rows, **totals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self._images, self._seconds = state["rows"], state["images"], state["seconds"]
        self._launched -= state.get("elapsed") or self.rows[-1]["seconds"]
