"""The weights that a run will save."""

import math
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch import Tensor


class BestWeights(Callback):
    """Holds the averaged weights of the epoch that scored best on validation."""

    def __init__(self) -> None:
        self.score, self.epoch, self.threshold = -math.inf, 0, 0.0
        self.weights: dict[str, Tensor] = {}

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        if (
            task.val_metrics and not self.weights
        ):  # of a probe that was solved before the first epoch
            self._offer(task, 0)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if not trainer.sanity_checking:
            self._offer(task, trainer.current_epoch + 1)

    def _offer(self, task: Any, epoch: int) -> None:
        if task.score >= self.score:
            self.score, self.epoch = task.score, epoch
            self.threshold = task.average.threshold
            self.weights.clear()
            self.weights |= {
                k: v.to("cpu", copy=True) for k, v in task.average.state_dict().items()
            }

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("score", "epoch", "threshold", "weights")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
