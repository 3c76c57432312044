"""Faster gradients of depthwise convolutions on the CPU.

oneDNN has no tuned kernel for a strided one's input gradient in bf16, or at odd channel counts,
nor for a wide one's weight gradient. Those alone took half of a MobileNet's step.
"""

import itertools
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from lightning_plants.models.folding import shadowing

_LANES, _TUNED = 8, 3  # floats in a vector; the widest kernel that has a fast weight gradient


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.stride, ctx.padding = stride, padding
        return F.conv2d(maps, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Any, ...]:
        (maps, weight), stride, padding = ctx.saved_tensors, ctx.stride, ctx.padding
        (channels, _, kernel, _), grad_input, grad_weight = weight.shape, None, None
        if ctx.needs_input_grad[0]:
            spread = grad_output
            if stride > 1:  # with zeros between its cells, it is that of a plain convolution
                size = (length + 2 * padding - kernel + 1 for length in maps.shape[2:])
                spread = grad_output.new_zeros(len(grad_output), *size, channels).permute(
                    0, 3, 1, 2
                )
                spread[..., ::stride, ::stride] = grad_output
            grad_input = F.conv2d(
                spread, weight.flip(2, 3), None, 1, kernel - 1 - padding, groups=channels
            )
        if ctx.needs_input_grad[1]:
            grad_weight = _weight_gradient(maps, grad_output, kernel, stride, padding)
        return grad_input, grad_weight, None, None


def _weight_gradient(
    maps: Tensor, grad_output: Tensor, kernel: int, stride: int, padding: int
) -> Tensor:
    """A kernel's gradient. A wide one's is put together from the 3x3 ones that cover it."""
    channels = maps.shape[1]
    gradient = partial(conv2d_weight, grad_output=grad_output, stride=stride, groups=channels)
    if kernel <= _TUNED:
        return gradient(maps, (channels, 1, kernel, kernel), padding=padding)
    padded, whole = F.pad(maps, (padding,) * 4), maps.new_empty(channels, 1, kernel, kernel)
    height, width = (stride * (length - 1) + _TUNED for length in grad_output.shape[2:])
    starts = [*range(0, kernel - _TUNED, _TUNED), kernel - _TUNED]
    for top, left in itertools.product(starts, starts):
        part = padded[..., top : top + height, left : left + width]
        part = part.contiguous(memory_format=torch.channels_last)
        grad_part = gradient(part, (channels, 1, _TUNED, _TUNED))
        whole[..., top : top + _TUNED, left : left + _TUNED] = grad_part
    return whole


def _forward(conv: Any, maps: Tensor) -> Tensor:
    kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else maps.dtype
    stride, kernel = conv.stride[0], conv.kernel_size[0]
    is_untuned = stride > 1 and (kind == torch.bfloat16 or conv.groups % _LANES)
    if not (is_untuned or kernel > _TUNED):
        return nn.Conv2d.forward(conv, maps)
    return _Depthwise.apply(maps.to(kind), conv.weight.to(kind), stride, conv.padding[0])


def speed_up_depthwise(model: nn.Module, undo: ExitStack) -> None:
    """Give the plain depthwise convolutions that learn these gradients, until `undo` is closed."""
    for conv in model.modules():
        if type(conv) is nn.Conv2d and conv.groups == conv.in_channels == conv.out_channels > 1:
            is_square = all(
                len(set(pair)) == 1 for pair in (conv.kernel_size, conv.stride, conv.padding)
            )
            is_plain = (
                conv.bias is None and conv.dilation == (1, 1) and conv.padding_mode == "zeros"
            )
            if is_square and is_plain and conv.weight.requires_grad:
                undo.enter_context(shadowing(conv, "forward", partial(_forward, conv)))
