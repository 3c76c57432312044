"""Layers that several backbones, necks or heads are made of."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ConvNormAct(nn.Sequential):
    """A convolution without bias that keeps size / stride, BatchNorm and an activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        stride: int = 1,
        activation: Callable[[], nn.Module] = nn.SiLU,
        dilation: int = 1,
    ) -> None:
        padding = dilation * (kernel // 2)
        super().__init__(
            nn.Conv2d(in_channels, out_channels, kernel, stride, padding, dilation, bias=False),
            nn.BatchNorm2d(out_channels),
            activation(),
        )


class SqueezeExcite(nn.Module):
    """Scales each channel by what the whole map holds (Hu et al., 2018)."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // reduction)
        self.excite = nn.Linear(channels // reduction, channels)

    def forward(self, maps: Tensor) -> Tensor:
        scales = self.excite(self.squeeze(maps.mean((2, 3))).relu()).sigmoid()
        return maps * scales[..., None, None]


def interleave(first: Tensor, second: Tensor) -> Tensor:
    """Two maps joined and channel-shuffled, in one copy that keeps their memory layout."""
    if second.is_contiguous():
        return torch.stack([first, second], 2).flatten(1, 2)
    if second.is_cpu and second.requires_grad:  # the backward pass is slow on a strided gradient
        second.register_hook(
            lambda grad_output: grad_output.contiguous(memory_format=torch.channels_last)
        )
    pair = [maps.permute(0, 2, 3, 1) for maps in (first, second)]
    return torch.stack(pair, 4).flatten(3).permute(0, 3, 1, 2)


class TransformerBlock(nn.Module):
    """A pre-norm block with fused attention and an MLP four times as wide, on (B, T, C) tokens."""

    def __init__(self, width: int, num_heads: int, norm_eps: float) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.attention_norm = nn.LayerNorm(width, norm_eps)
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width, norm_eps)
        self.expand = nn.Linear(width, 4 * width)
        self.reduce = nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(tokens)).unflatten(-1, (3, self.num_heads, -1))
        query, key, value = (part.transpose(1, 2) for part in qkv.unbind(2))
        attended = F.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.project(attended.transpose(1, 2).flatten(2))
        return tokens + self.reduce(F.gelu(self.expand(self.mlp_norm(tokens))))
