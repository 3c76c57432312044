"""An exponential average of the weights, whose memory grows with the run."""

from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from lightning_plants.core.system.distributed import own_rank


class WeightAverage:
    """Keeps `average` at about the mean of the last `share` of the steps taken so far.

    A fixed decay would leave a short run's average at its random start. This one needs no
    setting for the run's length. `max_decay` caps the memory of very long runs.
    """

    def __init__(
        self, live: nn.Module, average: nn.Module, share: float, max_decay: float = 0.9998
    ) -> None:
        self.share, self.max_decay, self._module = share, max_decay, average
        pairs = zip(_floats(live), _floats(average), strict=True)
        changing = [(x, y) for x, y in pairs if x.requires_grad or not isinstance(x, nn.Parameter)]
        self._live, self._average = [x for x, _ in changing], [y for _, y in changing]

    @torch.no_grad()
    def update(self, steps: int) -> None:
        """Call it after each optimiser step, with the number taken so far."""
        weight = max(1 / max(1, self.share * steps), 1 - self.max_decay)
        torch._foreach_lerp_(self._average, self._live, weight)

    def publish(self) -> None:
        """Make `average` whole and the same on every rank, each of which has its own BatchNorm."""
        if own_rank().of > 1:
            for buffer in self._module.buffers():
                dist.broadcast(buffer, 0)


class ShardedAverage(WeightAverage):
    """For FSDP: each rank averages its own shards, and `average` waits on the CPU."""

    def __init__(self, live: nn.Module, average: nn.Module, share: float) -> None:
        super().__init__(live, average.cpu(), share)
        self._whole: list[Any] = list(map(_sharded_like, _floats(live), _floats(average)))
        self._live = [_local(x.detach()) for x in _floats(live)]
        self._average = list(map(_local, self._whole))

    @torch.inference_mode(False)
    @torch.no_grad()
    def publish(self) -> None:
        for own, target in zip(self._whole, _floats(self._module), strict=True):
            if hasattr(own, "full_tensor"):
                own = own.full_tensor()
            else:
                dist.broadcast(own, 0)
            target.copy_(own)


def _sharded_like(live: Any, whole: Tensor) -> Tensor:
    from torch.distributed.tensor import distribute_tensor

    own = whole.detach().to(live.device, memory_format=torch.contiguous_format, copy=True)
    is_sharded = hasattr(live, "to_local")
    return distribute_tensor(own, live.device_mesh, live.placements) if is_sharded else own


def _local(tensor: Any) -> Tensor:
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def _floats(module: nn.Module) -> list[Tensor]:
    return [x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point()]
