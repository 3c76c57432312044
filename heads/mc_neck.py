"""MC-LCNN's neck (Qi et al., 2022): MC-ResNetv2 blocks from the top down, DropBlock, and an FPN."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import drop_block2d

from lightning_plants.core.errors import require
from lightning_plants.core.ops.layers import ConvNormAct
from lightning_plants.core.registry import register_neck
from lightning_plants.core.structures import FeatureSpec
from lightning_plants.heads.fpn import Fpn
from lightning_plants.heads.simple_pyramid import level_widths

_BLOCK = 3  # the side of what DropBlock drops
_cbl = partial(ConvNormAct, activation=partial(nn.LeakyReLU, 0.1))


class McResNetV2(nn.Module):
    """Two branches on all channels, joined to twice as many."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(_cbl(channels, channels, 3), _cbl(channels, channels)) for _ in range(2)
        )

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([branch(maps) for branch in self.branches], 1)


@register_neck("mc")
class McNeck(nn.Module):
    """Mixes each map with the one above it.

    Args:
        feature_specs: The maps that come in.
        widths: The channels of the mixed maps, fine to coarse. A simple pyramid takes them too.
        width: The channels that the FPN gives.
        drop_block: The share of the mixed maps that training drops; 0 for none.
    """

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        widths: Sequence[int] | None = None,
        width: int = 128,
        drop_block: float = 0.1,
    ) -> None:
        super().__init__()
        require(0 <= drop_block < 1, f"drop_block is {drop_block}. Give 0 or more, under 1.")
        halves = [mixed // 2 for mixed in level_widths(widths, len(feature_specs))]
        from_above = [2 * half for half in halves[1:]] + [0]
        self.drop_block = float(drop_block)
        self.mixers = nn.ModuleList(
            nn.Sequential(_cbl(spec.channels + above, half), McResNetV2(half))
            for spec, above, half in zip(feature_specs, from_above, halves, strict=True)
        )
        mixed = [
            FeatureSpec(2 * half, s.stride) for half, s in zip(halves, feature_specs, strict=True)
        ]
        self.fpn = Fpn(mixed, width)
        self.feature_specs = self.fpn.feature_specs

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        mixed: list[Tensor] = []
        for mixer, level in zip(self.mixers[::-1], maps[::-1], strict=True):
            if mixed:
                level = torch.cat([F.interpolate(mixed[0], level.shape[2:]), level], 1)
            block = _BLOCK if min(level.shape[2:]) >= _BLOCK else 1
            mixed.insert(
                0, drop_block2d(mixer(level), self.drop_block, block, training=self.training)
            )
        return self.fpn(mixed)
