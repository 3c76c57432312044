"""A row for each epoch in `metrics.csv`, and the run's speed for the loggers."""

import time
from typing import Any

from lightning.pytorch import Callback, Trainer

from lightning_plants.core.run_folder import HISTORY, RunFolder
from lightning_plants.core.structures import Batch
from lightning_plants.core.tables import write_csv
from lightning_plants.training.module import PlantModule


def images_in(batch: Batch, trainer: Trainer, module: PlantModule) -> float:
    """How many images a step counts for, on all ranks. A window counts for its share of one."""
    share = module.data.window_share if module.data else 1
    return len(batch.images) * trainer.world_size * share


class History(Callback):
    """Records losses, scores and speed. Speed counts loading and augmenting, not validation.

    Every rank takes part. Only the first has a `run` folder. A resumed run repeats the epochs
    since its checkpoint. Their rows stay in the file until then.
    """

    def __init__(self, run: RunFolder | None, launched: float) -> None:
        self.run, self.earlier_epochs = run, len(run.history_rows()) if run else 0
        self.rows: list[dict[str, float]] = []
        self._launched = launched
        self._images, self._seconds, self._epoch = 0.0, 0.0, [0.0, 0.0]

    @property
    def seconds(self) -> float:
        """The seconds since launch, with those that earlier launches took to the checkpoint."""
        return round(time.time() - self._launched, 2)

    @property
    def images_per_second(self) -> float:
        """The mean speed of the whole run."""
        return self._images / self._seconds if self._seconds else 0.0

    def on_train_epoch_start(self, trainer: Trainer, module: PlantModule) -> None:
        self._started = time.perf_counter()

    def on_train_batch_start(
        self, trainer: Trainer, module: PlantModule, batch: Any, index: int
    ) -> None:
        self._epoch[0] += images_in(batch, trainer, module)

    def _pause(self, module: PlantModule) -> None:
        module.train_losses.means()  # waits for the device to finish its training steps
        self._epoch[1] += time.perf_counter() - self._started

    def on_validation_start(self, trainer: Trainer, module: PlantModule) -> None:
        if not trainer.sanity_checking:
            self._pause(module)

    def on_validation_end(self, trainer: Trainer, module: PlantModule) -> None:
        self._started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, module: PlantModule) -> None:
        self._pause(module)
        (images, seconds), self._epoch = self._epoch, [0.0, 0.0]
        self._images, self._seconds = self._images + images, self._seconds + seconds
        trained = module.train_metrics | module.train_losses.of_all_ranks().means()
        rate = round(images / seconds if images else self.images_per_second, 2)
        lr = max(group["lr"] for group in trainer.optimizers[0].param_groups)
        speed = {"train/images_per_second": rate, "train/lr": lr}
        row = {
            "epoch": trainer.current_epoch + 1,
            "seconds": self.seconds,
            **{f"train/{name}": value for name, value in trained.items()},
            **speed,
            **{f"val/{name}": value for name, value in module.val_metrics.items()},
        }
        self.rows.append(row)
        module.log_dict({"seconds": row["seconds"], **speed}, sync_dist=True)
        if self.run and row["epoch"] >= self.earlier_epochs:
            columns = list({key: None for row in self.rows for key in row})
            cells = ([row.get(key) for key in columns] for row in self.rows)
            write_csv(self.run.path / HISTORY, [columns, *cells])

    def state_dict(self) -> dict[str, Any]:
        totals = {"images": self._images, "seconds": self._seconds, "elapsed": self.seconds}
        return {"rows": self.rows, **totals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self._images, self._seconds = state["rows"], state["images"], state["seconds"]
        self._launched -= state.get("elapsed") or self.rows[-1]["seconds"]
