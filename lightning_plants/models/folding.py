"""Folding a fixed BatchNorm into the convolution before it, which saves a pass over each map."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


def _is_fixed(conv: Any, norm: Any) -> bool:
    plain = type(conv) is nn.Conv2d and type(norm).__name__ in ("BatchNorm2d", "BatchNormAct2d")
    learns = plain and any(p.requires_grad for p in (*conv.parameters(), *norm.parameters()))
    return plain and not (learns or norm.training) and conv.out_channels == len(norm.running_mean)


@torch.no_grad()
def fold_fixed_norms(module: nn.Module, probe: Callable[[], Tensor]) -> None:
    """Only `forward` is replaced, so the weights are saved as ever. They must not change after.

    Layers that stand side by side need not run in turn. If `probe` shows that, nothing is folded.
    """
    neighbours = (pair for own in module.modules() for pair in itertools.pairwise(own.children()))
    pairs: list[Any] = [pair for pair in neighbours if _is_fixed(*pair)]
    if not pairs:
        return
    modes = {layer: layer.training for layer in module.modules()}
    module.eval()
    before = probe()
    for conv, norm in pairs:
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        weight, bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
        conv.forward = partial(conv._conv_forward, weight=weight, bias=bias)
        norm.forward = getattr(norm, "act", nn.Identity()).forward  # timm's holds its activation
    if not (probe() - before).norm() <= 1e-3 * before.norm():
        for layer in itertools.chain(*pairs):
            del layer.forward
    for layer, mode in modes.items():
        layer.training = mode
