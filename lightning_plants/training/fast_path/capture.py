"""The training step's forward and backward passes, replayed from CUDA graphs.

The encoder sees one shape and is captured once. A detector's head is captured once for each number
of object slots, each with memory of its own; other heads share the encoder's graph. A head that is
not `static` runs eagerly.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from warnings import catch_warnings, filterwarnings

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils._pytree import tree_flatten, tree_unflatten

from lightning_plants.core.errors import first_line
from lightning_plants.core.losses import LossTerms
from lightning_plants.core.protocols import MayBeStatic
from lightning_plants.core.structures import Features, Targets
from lightning_plants.core.system.hardware import device_of
from lightning_plants.models.model import Model

log = logging.getLogger(__name__)


class _Encode(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, images: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        features = self.encoder(images)
        return features.maps, features.pooled


class _Loss(nn.Module):
    def __init__(self, head: Any) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Features, targets: Targets) -> LossTerms:
        return self.head.loss(features, targets)


class _Whole(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor, targets: Targets) -> LossTerms:
        return self.model.loss_terms(images, targets)


class _Graph:
    """A module's call, captured for arguments of these shapes.

    The graph is recorded on aliases of the parameters. They share the real ones' memory, so a
    replay copies no weights, but not their autograd nodes, which belong to another CUDA stream
    once a step has run or DDP has hooked them, and would make the capture fail.
    """

    def __init__(self, module: nn.Module, arguments: tuple[Any, ...]) -> None:
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.parameters = tuple(trained.values())
        leaves, layout = tree_flatten(arguments)
        kind = device_of(module).type
        dtype, is_mixed = torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)

        def call(*tensors: Tensor) -> Any:
            inputs = iter(tensors[len(trained) :])
            filled = [next(inputs) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            weights = dict(zip(trained, tensors, strict=False))
            # With no cache, as a graph must not read casts that are then freed.
            with torch.autocast(kind, dtype, is_mixed, cache_enabled=False):
                return functional_call(module, weights, tree_unflatten(filled, layout))

        examples = [p.detach().requires_grad_() for p in self.parameters]
        examples += [x.detach().clone().requires_grad_(x.requires_grad) for x in _tensors(leaves)]
        # The backward pass is captured outside autocast, where an eager one runs.
        with _leaving_no_trace(module), torch.autocast(kind, enabled=False):
            _refuse_syncs(partial(call, *examples))
            self.replay: Callable[..., Any] = torch.cuda.make_graphed_callables(
                call, tuple(examples), allow_unused_input=True
            )

    def __call__(self, *arguments: Any) -> Any:
        return self.replay(*self.parameters, *_tensors(tree_flatten(arguments)[0]))


@contextmanager
def _leaving_no_trace(module: nn.Module) -> Iterator[None]:
    """A block for warm-up and capture, after which BatchNorm and the random state are as before."""
    statistics, device = [x.clone() for x in module.buffers()], device_of(module)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []), catch_warnings():
            # torch warms up on one stream and captures on another, and then warns of just that.
            filterwarnings("ignore", ".*AccumulateGrad node's stream|.*debug mode is a prototype")
            yield
    finally:
        for buffer, before in zip(module.buffers(), statistics, strict=True):
            buffer.data.copy_(before)


def _refuse_syncs(call: Callable[[], Any]) -> None:
    """Raise if a call waits for the GPU. Within a capture, that would spoil the stream for good."""
    if torch.cuda.is_initialized():
        call()  # which may copy constants to the GPU, once
        before = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode(before)


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


class CapturedLoss:
    """`model.loss_terms`, replayed. Where capture fails it says so once and goes on eagerly."""

    def __init__(self, model: Model) -> None:
        self._encode, self._loss = _Encode(model.encoder), _Loss(model.head)
        self._head_is_static = isinstance(model.head, MayBeStatic) and model.head.static
        has_slots = model.task.labels.has_objects
        self._whole = _Whole(model) if self._head_is_static and not has_slots else None
        self._encoder = model.encoder
        self._encoder_learns = any(p.requires_grad for p in model.encoder.parameters())
        self._graphs: dict[tuple[Any, ...], _Graph] = {}
        self.failed = False

    def __call__(self, images: Tensor, targets: Targets) -> LossTerms:
        if self._whole is not None:
            unread = dict.fromkeys(("boxes", "labels", "valid"))  # their shapes would vary
            return self._run(self._whole, images, targets._replace(**unread))  # type: ignore[arg-type]
        if self._encoder_learns:
            maps, pooled = self._run(self._encode, images)
            features = Features(maps, pooled, (images.shape[-2], images.shape[-1]), images)
        else:  # its maps may be cached, and it has no backward pass
            features = self._encoder(images)
        if self._head_is_static:
            return self._run(self._loss, features, targets)
        return self._loss(features, targets)

    def _run(self, module: nn.Module, *arguments: Any) -> Any:
        key = (module, *(x.shape for x in _tensors(tree_flatten(arguments)[0])))
        if key not in self._graphs and not self.failed:
            try:
                self._graphs[key] = _Graph(module, arguments)
            except RuntimeError as error:
                self.failed = True
                cause = first_line(error)
                log.warning("The step cannot be captured (%s), so it runs eagerly.", cause)
        return self._graphs.get(key, module)(*arguments)


def detach_gradients(module: nn.Module) -> None:
    """Move gradients out of the graph's memory, which the next replay writes over."""
    for parameter in module.parameters():
        if parameter.grad is not None:
            parameter.grad = parameter.grad.clone()
