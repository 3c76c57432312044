"""The factor on the learning rate at each step."""

import math
from dataclasses import dataclass
from typing import Literal

ScheduleName = Literal["cosine", "exponential", "steps", "plateau", "constant"]

_COSINE_FLOOR = 0.02
_STEP_MARKS = (0.7, 0.9)  # shares of the run
_PATIENCE = 10  # validations


@dataclass
class Schedule:
    """A ramp over the `warmup` share of the run, and then a decay.

    `gamma` multiplies the rate after each epoch (exponential), at 70% and 90% of the run (steps),
    or after more than ten validations with no better score (plateau).
    """

    name: ScheduleName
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
            "steps": sum(step >= mark * self.steps for mark in _STEP_MARKS),
            "plateau": self.plateaus,
        }
        return self.gamma ** drops.get(self.name, 0)

    def observe(self, score: float) -> None:
        """Take note of a validation score, of which more is better."""
        self.best, self.waited = max(self.best, score), (self.waited + 1) * (score <= self.best)
        if self.waited > _PATIENCE:
            self.plateaus, self.waited = self.plateaus + 1, 0


def epochs_for(length: int, images: int) -> int:
    """`length` epochs for 100 images, and fewer by the square root of more, within bounds."""
    return math.ceil(length * min(2, max(0.2, math.sqrt(100 / images))))
