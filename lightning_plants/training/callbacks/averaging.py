"""An exponential average of the weights, whose memory grows with the run."""

from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor, distributed as dist, nn

from lightning_plants.core.system.distributed import current_rank
from lightning_plants.training.callbacks.unfreezing import FrozenWatch
from lightning_plants.training.preflight import is_sharded

if TYPE_CHECKING:
    from lightning_plants.training.module import PlantModule


class WeightEMA(Callback):
    """Keeps a module's `average` up to date, over the share of the steps in its `averaging`."""

    def __init__(self) -> None:
        self._is_published = True

    def on_train_start(self, trainer: Trainer, module: PlantModule) -> None:
        kind = ShardedAverage if is_sharded(trainer) else WeightAverage
        self._averager = kind(module.model, module.average, module.hparams["averaging"])
        self._step, self._watch = trainer.global_step, FrozenWatch(module.model)

    def on_train_batch_start(self, trainer: Trainer, module: PlantModule, *_: Any) -> None:
        if self._watch.has_changed() and not is_sharded(trainer):
            self._averager.follow_learning_weights()

    def on_train_batch_end(self, trainer: Trainer, module: PlantModule, *_: Any) -> None:
        if trainer.global_step > self._step:
            self._step, self._is_published = trainer.global_step, False
            self._averager.update(self._step)
        if trainer.is_last_batch:  # an epoch's checkpoint holds the average
            self.publish()

    def publish(self, *_: Any) -> None:
        """Make `average` whole and up to date. Every rank must call it."""
        if not self._is_published:
            self._averager.publish()
            self._is_published = True

    on_train_end = publish

    @torch.inference_mode(False)
    def on_validation_start(self, trainer: Trainer, module: PlantModule) -> None:
        self.publish()
        if is_sharded(trainer):
            module.average.to(module.device)

    @torch.inference_mode(False)
    def on_validation_end(self, trainer: Trainer, module: PlantModule) -> None:
        if is_sharded(trainer):
            module.average.cpu()

    on_test_start, on_test_end = on_validation_start, on_validation_end


class WeightAverage:
    """Keeps `average` at about the mean of the last `share` of the steps taken so far.

    A fixed decay would leave a short run's average at its random start. This one needs no
    setting for the run's length. `max_decay` caps the memory of very long runs.
    """

    def __init__(
        self, live: nn.Module, average: nn.Module, share: float, max_decay: float = 0.9998
    ) -> None:
        self.share, self.max_decay, self._module = share, max_decay, average
        self._waiting = list(zip(_floats(live), _floats(average), strict=True))
        self._live: list[Tensor] = []
        self._average: list[Tensor] = []
        self.follow_learning_weights()

    def follow_learning_weights(self) -> None:
        """Average the weights that learn now too. Frozen ones cost nothing until then."""
        pairs, self._waiting = self._waiting, []
        for live, average in pairs:
            if isinstance(live, nn.Parameter) and not live.requires_grad:
                self._waiting.append((live, average))
            else:
                self._live.append(live)
                self._average.append(average)

    @torch.no_grad()
    def update(self, steps: int) -> None:
        """Move the average towards the live weights, after so many optimiser steps in all."""
        weight = max(1 / max(1, self.share * steps), 1 - self.max_decay)
        torch._foreach_lerp_(self._average, self._live, weight)

    def publish(self) -> None:
        """Make `average` whole and the same on every rank, each of which has its own BatchNorm."""
        if current_rank().of > 1:
            for buffer in self._module.buffers():
                dist.broadcast(buffer, 0)


class ShardedAverage(WeightAverage):
    """Averages under FSDP: each rank its own shards, while `average` waits on the CPU."""

    def __init__(self, live: nn.Module, average: nn.Module, share: float) -> None:
        super().__init__(live, average.cpu(), share)
        self._whole: list[Any] = list(map(_sharded_like, _floats(live), _floats(average)))
        self._live = [_local(x.detach()) for x in _floats(live)]
        self._average = list(map(_local, self._whole))

    @torch.inference_mode(False)
    @torch.no_grad()
    def publish(self) -> None:
        for source, target in zip(self._whole, _floats(self._module), strict=True):
            if hasattr(source, "full_tensor"):
                source = source.full_tensor()
            else:
                dist.broadcast(source, 0)
            target.copy_(source)


def _sharded_like(live: Any, whole: Tensor) -> Tensor:
    from torch.distributed.tensor import distribute_tensor

    copy = whole.detach().to(live.device, memory_format=torch.contiguous_format, copy=True)
    is_distributed = hasattr(live, "to_local")
    return distribute_tensor(copy, live.device_mesh, live.placements) if is_distributed else copy


def _local(tensor: Any) -> Tensor:
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def _floats(module: nn.Module) -> list[Tensor]:
    return [x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point()]
