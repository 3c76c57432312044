"""Pictures of how far training has come, in the run's folder."""

import time
from pathlib import Path

from lightning.pytorch import Callback, Trainer

from lightning_plants.training.module import PlantModule

_SECONDS = 30.0


class Previews(Callback):
    """Has the module write its preview after a validation, at most twice a minute."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._deadline = folder, 0.0

    def on_validation_end(self, trainer: Trainer, module: PlantModule) -> None:
        if time.monotonic() >= self._deadline:
            self._deadline = time.monotonic() + _SECONDS
            module.write_preview(self.folder, module.evaluation)
