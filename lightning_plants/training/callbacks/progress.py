"""Progress: a live bar on a terminal or in a notebook, and a line for each epoch everywhere."""

import time
from datetime import timedelta
from html import escape
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lightning_plants.core.messages import say
from lightning_plants.training.callbacks.history import History, images_in
from lightning_plants.training.module import PlantModule

_REFRESH_SECONDS = 0.5  # reading the losses waits for the device


class _TerminalBar:
    """A live line below the printed ones."""

    def __init__(self, console: Console) -> None:
        columns = (
            TextColumn("{task.description}"),
            BarColumn(None),
            TextColumn("{task.fields[status]}", markup=False),
        )
        self._bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
        self._row = self._bar.add_task("", status="")
        self._bar.start()

    def show(self, title: str, done: int, total: float, status: str) -> None:
        fields: Any = {"description": title, "completed": done, "total": total, "status": status}
        self._bar.update(self._row, refresh=True, **fields)

    def close(self) -> None:
        self._bar.stop()


class _NotebookBar:
    """One output of a notebook's cell that is updated in place. It needs no widgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, title: str, done: int, total: float, status: str) -> None:
        bar = f'<progress value="{done}" max="{total}"></progress>'
        html = f"<code>{title} {bar} {escape(status)}</code>"
        self._handle.update({"text/plain": f"{title} {status}", "text/html": html}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)


class RunProgress(ProgressBar):
    """Shows the losses, images a second and the time left in the whole run."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history
        self._bar: _TerminalBar | _NotebookBar | None = None
        self._shown = 0.0

    def on_train_start(self, trainer: Trainer, module: PlantModule) -> None:
        for remark in module.remarks:
            say(remark)
        self._started, self._first_step = time.monotonic(), trainer.global_step
        self._steps, self._is_warm = trainer.estimated_stepping_batches, False
        console = Console(markup=False, highlight=False, soft_wrap=True)
        if console.is_jupyter:
            self._bar = _NotebookBar()
        elif console.is_terminal:
            self._bar = _TerminalBar(console)

    def on_train_epoch_start(self, trainer: Trainer, module: PlantModule) -> None:
        self._epoch_started, self._images = time.monotonic(), 0.0

    def on_train_batch_end(
        self, trainer: Trainer, module: PlantModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._images += 0 if batch is None else images_in(batch, trainer, module)
        if not self._is_warm:  # the first step captures and compiles, and no later one does
            self._started, self._first_step = time.monotonic(), trainer.global_step
            self._is_warm = True
        if not self._bar or time.monotonic() - self._shown < _REFRESH_SECONDS:
            return
        losses = module.train_losses.means()
        self._shown = time.monotonic()
        rate = self._images / (self._shown - self._epoch_started)
        status = f"{_losses(losses)}  {self._speed(trainer, rate)}"
        self._bar.show(self._epoch(trainer), trainer.global_step, self._steps, status)

    def on_train_epoch_end(self, trainer: Trainer, module: PlantModule) -> None:
        shown = {
            name: module.val_metrics[name]
            for name in module.task.headline
            if name in module.val_metrics
        }
        scores = [f"{name} {value:.3f}" for name, value in shown.items()]
        row = self._history.rows[-1]
        parts = (
            f"epoch {self._epoch(trainer)}",
            _losses({k[6:]: v for k, v in row.items() if k.startswith("train/loss")}),
            " ".join(["val", *scores]) if scores else "",
            self._speed(trainer, row["train/images_per_second"]),
        )
        say("  ".join(filter(None, parts)))

    def on_train_end(self, *_: Any) -> None:
        if self._bar:
            self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()

    @staticmethod
    def _epoch(trainer: Trainer) -> str:
        total = f"/{trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        return f"{trainer.current_epoch + 1:>{max(0, len(total) - 1)}}{total}"

    def _speed(self, trainer: Trainer, rate: float) -> str:
        step_seconds = (time.monotonic() - self._started) / max(
            1, trainer.global_step - self._first_step
        )
        left = timedelta(seconds=round(step_seconds * (self._steps - trainer.global_step)))
        return f"{rate:.1f} img/s  {left} left"


def _losses(means: dict[str, float]) -> str:
    parts = {name[5:8]: value for name, value in means.items() if name.startswith("loss_")}
    return " ".join(f"{name} {value:.3f}" for name, value in (parts or means).items())
