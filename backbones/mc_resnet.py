"""MC-LCNN's backbone (Qi et al., 2022). The paper gives no widths or depths: these are inferred."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.backbones.stages import kept_strides
from lightning_plants.core.errors import require
from lightning_plants.core.ops.layers import ConvNormAct, interleave
from lightning_plants.core.registry import register_backbone
from lightning_plants.core.structures import Features, FeatureSpec

_STRIDES = (4, 8, 16, 32)
_cbm = partial(ConvNormAct, activation=nn.Mish)


class McResNetV1(nn.Module):
    """A block that convolves half of the channels, passes the rest, and shuffles them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.change = nn.Sequential(_cbm(half, half, 3), _cbm(half, half))

    def forward(self, maps: Tensor) -> Tensor:
        kept, changed = maps.chunk(2, 1)
        return interleave(kept, self.change(changed))


class Spp(nn.Module):
    """Spatial pyramid pooling: a map joined with its max-pools over 5, 9 and 13 cells."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow, self.join = _cbm(channels, channels // 2), _cbm(2 * channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        pooled = [self.narrow(maps)]
        for _ in range(3):  # chained 5x5 pools equal a 9x9 and a 13x13 pool
            pooled.append(F.max_pool2d(pooled[-1], 5, 1, 2))
        return self.join(torch.cat(pooled, 1))


@register_backbone("mc_resnet")
class McResNet(nn.Module):
    """Maps at strides 4 to 32. No weights are published.

    Args:
        strides: The levels to keep.
        width: The stem's channels. Each stage doubles them.
        depths: The blocks of each stage.
        stem_depth: The stem's convolutions; the paper's "CBM x n".
        spp: Whether spatial pyramid pooling ends the last stage.
    """

    size_multiple = 2

    def __init__(
        self,
        strides: Sequence[int] | None = None,
        width: int = 32,
        depths: Sequence[int] = (2, 4, 7, 6),
        stem_depth: int = 1,
        spp: bool = True,
    ) -> None:
        super().__init__()
        require(
            min(width, stem_depth) > 0 and len(depths) == 4,
            f"mc_resnet takes a width ({width}) and a stem_depth ({stem_depth}) of 1 or more, and "
            f"four depths ({depths}). Change --model.backbone_options.",
        )
        self.strides = kept_strides(_STRIDES, strides)
        extra_convs = (_cbm(width, width, 3) for _ in range(stem_depth - 1))
        self.stem = nn.Sequential(nn.PixelUnshuffle(2), _cbm(12, width, 3), *extra_convs)
        self.stages = nn.ModuleList()
        for stride, depth in zip(_STRIDES, depths, strict=True):
            if stride <= self.strides[-1]:
                channels = width * stride // 2
                blocks = [McResNetV1(channels) for _ in range(depth)]
                end = [Spp(channels)] if spp and stride == _STRIDES[-1] else []
                self.stages.append(
                    nn.Sequential(_cbm(channels // 2, channels, 3, 2), *blocks, *end)
                )
        self.feature_specs = tuple(FeatureSpec(width * s // 2, s) for s in self.strides)

    def forward(self, images: Tensor) -> Features:
        level, maps = self.stem(images), {}
        for stride, stage in zip(_STRIDES, self.stages, strict=False):
            maps[stride] = level = stage(level)
        return Features.from_maps([maps[stride] for stride in self.strides], images)
