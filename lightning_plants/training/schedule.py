"""The factor on the learning rate at each step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Trainer
from torch.optim import Optimizer, lr_scheduler

from lightning_plants.core.errors import require
from lightning_plants.core.registry import SCHEDULES
from lightning_plants.training.lightning_internals import batches_per_epoch
from lightning_plants.training.optimizer import require_recorded, resolved

NAMES = ("cosine", "exponential", "steps", "plateau", "constant")

_COSINE_FLOOR = 0.02
_MILESTONES = (0.7, 0.9)  # shares of the run
_PATIENCE = 10  # validations


@dataclass
class Schedule:
    """A ramp over the `warmup` share of the run, and then a decay.

    `gamma` multiplies the rate after each epoch (exponential), at 70% and 90% of the run (steps),
    or after more than ten validations with no better score (plateau).
    """

    name: str
    steps: int
    epoch_steps: int
    warmup: float
    gamma: float
    plateaus: int = 0
    waited: int = 0
    best: float = -math.inf

    def __call__(self, step: int) -> float:
        ramp = max(1, round(self.warmup * self.steps))
        if step < ramp:
            return (step + 1) / ramp
        if self.name == "cosine":
            progress = min(1, (step - ramp) / max(1, self.steps - ramp))
            return _COSINE_FLOOR + (1 - _COSINE_FLOOR) * (1 + math.cos(math.pi * progress)) / 2
        drops = {
            "exponential": step // self.epoch_steps,
            "steps": sum(step >= share * self.steps for share in _MILESTONES),
            "plateau": self.plateaus,
        }
        return self.gamma ** drops.get(self.name, 0)

    def observe(self, score: float) -> None:
        """Take note of a validation score, of which more is better."""
        self.waited = self.waited + 1 if score <= self.best else 0
        self.best = max(self.best, score)
        if self.waited > _PATIENCE:
            self.plateaus, self.waited = self.plateaus + 1, 0


@dataclass
class ScheduleRecipe:
    """Makes an optimiser's scheduler: a `Schedule` by its name, or a user's own."""

    choice: str | Callable[[Optimizer], Any]
    warmup: float
    gamma: float

    def __post_init__(self) -> None:
        self.choice = resolved(self.choice, NAMES, SCHEDULES)

    def make(
        self, optimizer: Optimizer, trainer: Trainer
    ) -> tuple[dict[str, Any], Schedule | None]:
        """Return Lightning's `lr_scheduler` settings, and the `Schedule` in them if it is one."""
        require_recorded(self.choice, "schedule")
        if not isinstance(self.choice, str):
            made = self.choice(optimizer)
            by_step = isinstance(made, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR)
            config = {"scheduler": made, "interval": "step" if by_step else "epoch"}
            return made if isinstance(made, dict) else config, None
        steps = trainer.estimated_stepping_batches
        require(
            0 <= steps < math.inf,
            "The learning rate follows the run's length. Give --trainer.max_steps, or "
            "--trainer.max_epochs and a loader that has a length.",
        )
        epoch_steps = min(steps, batches_per_epoch(trainer) / trainer.accumulate_grad_batches)
        schedule = Schedule(
            self.choice, int(steps), max(1, math.ceil(epoch_steps)), self.warmup, self.gamma
        )
        scheduler = lr_scheduler.LambdaLR(optimizer, schedule)
        return {"scheduler": scheduler, "interval": "step"}, schedule


def epochs_for(length: int, images: int) -> int:
    """`length` epochs for 100 images, and fewer by the square root of more, within bounds."""
    return math.ceil(length * min(2, max(0.2, math.sqrt(100 / images))))
