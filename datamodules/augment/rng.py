"""Random draws for a batch."""

from collections.abc import Mapping

import torch
from torch import Tensor


class BatchRng:
    """Draws on the batch's device, and knows how often each chosen augmentation applies."""

    def __init__(
        self, probs: Mapping[str, float], generator: torch.Generator | None, device: torch.device
    ) -> None:
        self.probs, self.generator, self.device = probs, generator, device

    def uses(self, *names: str) -> bool:
        """Whether any of these augmentations is chosen."""
        return any(name in self.probs for name in names)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)

    def normal(self, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).normal_(generator=self.generator)

    def applies(self, name: str, *shape: int) -> Tensor:
        """Draw a boolean mask of where the augmentation applies."""
        return self.uniform(0, 1, *shape) < self.probs.get(name, 0)

    def amount(self, name: str, low: float, high: float, neutral: float, *shape: int) -> Tensor:
        """A strength from `low` to `high` where the augmentation applies, else `neutral`."""
        if name not in self.probs:
            return torch.full(shape, float(neutral), device=self.device)
        return torch.where(self.applies(name, *shape), self.uniform(low, high, *shape), neutral)
