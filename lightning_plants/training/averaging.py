"""An exponential average of the weights, whose memory grows with the run."""

import torch
from torch import Tensor, nn


class WeightAverage:
    """Keeps `average` at about the mean of the last `share` of the steps taken so far.

    A fixed decay would leave a short run's average at its random start. This one needs no
    setting for the run's length. `max_decay` caps the memory of very long runs.
    """

    def __init__(
        self, live: nn.Module, average: nn.Module, share: float, max_decay: float = 0.9998
    ) -> None:
        self.share, self.max_decay = share, max_decay
        self._live, self._average = _changing(live), _changing(average)

    @torch.no_grad()
    def update(self, steps: int) -> None:
        """Call it after each optimiser step, with the number taken so far."""
        weight = max(1 / max(1, self.share * steps), 1 - self.max_decay)
        torch._foreach_lerp_(self._average, self._live, weight)


def _changing(module: nn.Module) -> list[Tensor]:
    return [x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point()]
