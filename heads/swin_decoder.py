"""The Swin-Unet decoder of the water-deficit cascade (Deng et al., 2024). Its cells are NHWC."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_plants.core.ops.layers import ConvNormAct, SqueezeExcite
from lightning_plants.core.structures import FeatureSpec

_DILATIONS = (3, 6, 12)


class Aspp(nn.Module):
    """Atrous spatial pyramid pooling: five branches, each a third as wide, joined.

    Their fields of view range from one cell to the whole image.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        width = math.ceil(channels / 3)
        dilated = (ConvNormAct(channels, width, 3, 1, nn.ReLU, dilation=d) for d in _DILATIONS)
        self.branches = nn.ModuleList([ConvNormAct(channels, width, activation=nn.ReLU), *dilated])
        self.whole = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, width, 1), nn.ReLU()
        )
        self.join = ConvNormAct(5 * width, channels, activation=nn.ReLU)

    def forward(self, maps: Tensor) -> Tensor:
        views = [branch(maps) for branch in self.branches]
        return self.join(torch.cat([*views, self.whole(maps).expand_as(views[0])], 1))


class PatchExpand(nn.Module):
    """Upsamples by a linear layer: each cell becomes `factor` x `factor` of them."""

    def __init__(self, in_channels: int, out_channels: int, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.linear = nn.Linear(in_channels, factor**2 * out_channels, bias=False)
        self.norm = nn.LayerNorm(out_channels)

    def forward(self, cells: Tensor) -> Tensor:
        parts = self.linear(cells).unflatten(3, (self.factor, self.factor, -1))
        return self.norm(parts.transpose(2, 3).flatten(3, 4).flatten(1, 2))


class _Stage(nn.Module):
    def __init__(self, above: FeatureSpec, spec: FeatureSpec, depth: int, window: int) -> None:
        super().__init__()
        from timm.models.swin_transformer import SwinTransformerBlock

        width = spec.channels
        self.expand = PatchExpand(above.channels, width, above.stride // spec.stride)
        self.attention = SqueezeExcite(width, reduction=min(16, width))
        self.join = nn.Linear(2 * width, width)
        heads = max(n for n in range(1, max(1, width // 32) + 1) if width % n == 0)
        self.blocks = nn.Sequential(
            *(
                SwinTransformerBlock(
                    width,
                    (2 * window, 2 * window),
                    heads,
                    window_size=window,
                    shift_size=index % 2 * (window // 2),
                    dynamic_mask=True,
                )
                for index in range(depth)
            )
        )

    def forward(self, cells: Tensor, skip: Tensor) -> Tensor:
        skip = (skip + self.attention(skip)).permute(0, 2, 3, 1)  # Res-SE
        return self.blocks(self.join(torch.cat([self.expand(cells), skip], 3)))


class SwinDecoder(nn.Module):
    """ASPP on the last map, then Swin stages up to the finest one, and an expansion to pixels."""

    def __init__(self, specs: Sequence[FeatureSpec], outputs: int, window: int) -> None:
        super().__init__()
        self.aspp = Aspp(specs[-1].channels)
        self.stages = nn.ModuleList(
            _Stage(specs[level + 1], specs[level], 4 if level == 1 else 2, window)
            for level in reversed(range(len(specs) - 1))
        )
        width, stride = specs[0]
        self.finish = nn.Sequential(
            nn.LayerNorm(width), PatchExpand(width, width, stride), nn.Linear(width, outputs)
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        cells = self.aspp(maps[-1]).permute(0, 2, 3, 1)
        for stage, skip in zip(self.stages, maps[-2::-1], strict=True):
            cells = stage(cells, skip)
        return self.finish(cells).permute(0, 3, 1, 2)
