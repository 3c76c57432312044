"""The weights that a run will save."""

import math
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch import Tensor

from lightning_plants.training.module import PlantModule


class BestWeights(Callback):
    """Holds the averaged weights of the epoch that scored best on validation."""

    def __init__(self) -> None:
        self.score, self.epoch, self.threshold = -math.inf, 0, 0.0
        self.weights: dict[str, Tensor] = {}
        self.calibration: dict[str, float] = {}

    def on_train_start(self, trainer: Trainer, module: PlantModule) -> None:
        """Offer a probe that was solved before the first epoch."""
        if module.val_metrics and not self.weights:
            self._offer(module, 0)

    def on_validation_end(self, trainer: Trainer, module: PlantModule) -> None:
        if not trainer.sanity_checking:
            self._offer(module, trainer.current_epoch + 1)

    def _offer(self, module: PlantModule, epoch: int) -> None:
        if module.score >= self.score:
            self.score, self.epoch = module.score, epoch
            self.threshold, self.calibration = module.average.threshold, module.average.calibration
            self.weights.clear()
            self.weights |= {
                k: v.to("cpu", copy=True) for k, v in module.average.state_dict().items()
            }

    def restore(self, module: PlantModule) -> None:
        """Put the best weights, if there are any yet, into the module's `average`."""
        if self.weights:
            module.average.load_state_dict(self.weights)
            module.average.threshold, module.average.calibration = self.threshold, self.calibration

    def state_dict(self) -> dict[str, Any]:
        names = "score", "epoch", "threshold", "calibration", "weights"
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
