"""Means of a model's named losses over an epoch."""

import torch
from torch import Tensor

from lightning_plants.core.system.distributed import gathered


class LossMeter:
    """Means of named losses, by image. They stay on the device until they are asked for."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._sums: Tensor | None = None
        self.images = 0

    def add(self, losses: dict[str, Tensor], images: int) -> None:
        if losses:  # an exported model has none
            self._names = list(losses)
            sums = torch.stack(list(losses.values())).detach() * images
            self._sums = sums if self._sums is None else sums + self._sums.to(sums.device)
            self.images += images

    def means(self) -> dict[str, float]:
        """`loss` and, where it has several parts, `loss_<name>` for each."""
        parts = {f"loss_{name}": value for name, value in self.state()[0].items()}
        if not parts:
            return {}
        return {"loss": sum(parts.values()), **(parts if len(parts) > 1 else {})}

    def of_all_ranks(self) -> LossMeter:
        """Join the ranks' meters. Every rank must call it."""
        joined = LossMeter()
        for state in gathered(self.state()):
            joined.add_means(*state)
        return joined

    def state(self) -> tuple[dict[str, float], int]:
        """The means and the number of images, as `add_means` takes them."""
        values = [] if self._sums is None else (self._sums / self.images).tolist()
        return dict(zip(self._names, values, strict=True)), self.images

    def add_means(self, means: dict[str, float], images: int) -> None:
        self.add({name: torch.tensor(mean) for name, mean in means.items()}, images)
