"""Progress: a live bar on a terminal, and a line for each epoch everywhere."""

import time
from datetime import timedelta
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lightning_plants.training.callbacks.history import History

_REFRESH_SECONDS = 0.5  # reading the losses waits for the device


class RunProgress(ProgressBar):
    """Shows the losses, images a second and the time left in the whole run."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history
        self._console = Console(markup=False, highlight=False, soft_wrap=True)
        self._bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=None),
            TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            auto_refresh=False,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._row = self._bar.add_task("", status="")
        self._shown = 0.0

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        for remark in task.remarks:
            self._console.print(remark)
        self._started, self._first_step = time.monotonic(), trainer.global_step
        self._steps = trainer.estimated_stepping_batches
        if not self._bar.disable:
            self._bar.start()

    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        self._epoch_started, self._images = time.monotonic(), 0

    def on_train_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._images += 0 if batch is None else len(batch.images)
        if self._bar.disable or time.monotonic() - self._shown < _REFRESH_SECONDS:
            return
        losses = task.train_losses.means()
        self._shown = time.monotonic()
        images = self._images * trainer.world_size * task.data.window_share
        rate = images / (self._shown - self._epoch_started)
        self._bar.update(
            self._row,
            description=self._epoch(trainer),
            completed=trainer.global_step,
            total=self._steps,
            status=f"{_losses(losses)}  {self._pace(trainer, rate)}",
            refresh=True,
        )

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        shown = {name: task.val_metrics[name] for name in task.headline if name in task.val_metrics}
        scores = [f"{name} {value:.3f}" for name, value in shown.items()]
        row = self._history.rows[-1]
        parts = (
            f"epoch {self._epoch(trainer)}",
            _losses({k[6:]: v for k, v in row.items() if k.startswith("train/loss")}),
            " ".join(["val", *scores]) * bool(scores),
            self._pace(trainer, row["train/images_per_second"]),
        )
        self._console.print("  ".join(filter(None, parts)))

    def on_train_end(self, *_: Any) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()

    @staticmethod
    def _epoch(trainer: Trainer) -> str:
        total = f"/{trainer.max_epochs}" * ((trainer.max_epochs or 0) > 0)
        return f"{trainer.current_epoch + 1:>{max(0, len(total) - 1)}}{total}"

    def _pace(self, trainer: Trainer, rate: float) -> str:
        a_step = (time.monotonic() - self._started) / max(1, trainer.global_step - self._first_step)
        left = timedelta(seconds=round(a_step * (self._steps - trainer.global_step)))
        return f"{rate:.1f} img/s  {left} left"


def _losses(means: dict[str, float]) -> str:
    parts = {name[5:8]: value for name, value in means.items() if name.startswith("loss_")}
    return " ".join(f"{name} {value:.3f}" for name, value in (parts or means).items())
