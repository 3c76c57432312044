"""The original / masked / reconstructed panel of a pretraining run, as it goes."""

import time
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger

from lightning_plants.core.system.files import atomic

_SECONDS = 30.0


class PanelWriter(Callback):
    """Keeps the latest panel in a file and, if photos may leave the machine, sends it to W&B."""

    def __init__(self, path: Path, upload: bool) -> None:
        self.path, self.upload, self._due = path, upload, 0.0

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS
            self.write(trainer, task.scorer.panel)

    def write(self, trainer: Trainer, panel: Any) -> None:
        with atomic(self.path) as partial:
            panel.save(partial, "PNG", compress_level=1)
        for logger in trainer.loggers:
            if self.upload and isinstance(logger, WandbLogger):
                logger.log_image("val/reconstructions", [panel], trainer.global_step)
