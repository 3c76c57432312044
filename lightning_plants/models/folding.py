"""Folding a fixed BatchNorm into the convolution before it, which saves a pass over each map."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from lightning_plants.core.system.hardware import device_of, without_tf32


@contextmanager
def shadowing(module: object, method: str, function: Callable[..., Any]) -> Iterator[None]:
    """Put a function in the place of one object's method, within the block."""
    before = vars(module).get(method)
    vars(module)[method] = function
    try:
        yield
    finally:
        del vars(module)[method]
        if before is not None:
            vars(module)[method] = before


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Put a module in eval mode within the block, and then each layer back in its own mode."""
    modes = {layer: layer.training for layer in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def _conv_norm_pairs(module: nn.Module) -> Iterator[tuple[Any, Any]]:
    for parent in module.modules():
        for conv, norm in itertools.pairwise(parent.children()):
            is_norm = type(norm).__name__ in ("BatchNorm2d", "BatchNormAct2d")
            if type(conv) is nn.Conv2d and is_norm and conv.out_channels == norm.num_features:
                yield conv, norm


def _is_fixed(conv: nn.Module, norm: nn.Module) -> bool:
    learns = any(p.requires_grad for p in (*conv.parameters(), *norm.parameters()))
    return not (norm.training or learns)


def has_norms_to_fold(module: nn.Module) -> bool:
    return any(_conv_norm_pairs(module))


@torch.no_grad()
@without_tf32  # whose rounding would fail the comparison
def fold_fixed_norms(
    module: nn.Module, image_size: int, undo: ExitStack | None = None, channels: int = 3
) -> None:
    """Fold the BatchNorms of a backbone or an encoder that are frozen and in eval mode.

    Only `forward` is replaced, so the weights are saved as ever. Closing `undo` unfolds them; the
    weights must not change before that. Layers that stand side by side need not run in turn, and
    if a test image shows that, nothing is folded.
    """
    pairs = [pair for pair in _conv_norm_pairs(module) if _is_fixed(*pair)]
    if not pairs:
        return
    stripes = torch.arange(channels * image_size**2, device=device_of(module)).sin()

    def probe() -> Tensor:
        features = module(stripes.view(1, channels, image_size, image_size))
        return torch.cat([x.flatten() for x in (features.pooled, *features.maps)])

    def unfold() -> None:
        for layer in itertools.chain(*pairs):
            del layer.forward

    with evaluating(module):
        before = probe()
        for conv, norm in pairs:
            statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            weight, bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            conv.forward = partial(conv._conv_forward, weight=weight, bias=bias)
            norm.forward = getattr(norm, "act", nn.Identity()).forward  # timm's has its activation
        if not (probe() - before).norm() <= 1e-3 * before.norm():
            unfold()
        elif undo is not None:
            undo.callback(unfold)
