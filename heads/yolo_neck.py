"""The neck of the MAE paper's detector: a top-down pass, then a bottom-up one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.ops.layers import ConvNormAct
from lightning_plants.core.registry import register_neck
from lightning_plants.core.structures import FeatureSpec
from lightning_plants.heads.simple_pyramid import level_widths


class C3(nn.Module):
    """A cross-stage block: a deep and a shallow branch at half the width, joined."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        half = out_channels // 2
        self.deep = nn.Sequential(
            ConvNormAct(in_channels, half), ConvNormAct(half, half), ConvNormAct(half, half, 3)
        )
        self.shallow = ConvNormAct(in_channels, half)
        self.join = ConvNormAct(2 * half, out_channels)

    def forward(self, *maps: Tensor) -> Tensor:
        stacked = torch.cat(maps, 1)
        return self.join(torch.cat([self.deep(stacked), self.shallow(stacked)], 1))


@register_neck("yolo")
class YoloNeck(nn.Module):
    """Mixes maps whose strides double from one level to the next.

    Args:
        feature_specs: The maps that come in.
        widths: The channels that go out, fine to coarse. A simple pyramid takes them too.
    """

    def __init__(
        self, feature_specs: Sequence[FeatureSpec], widths: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        widths = level_widths(widths, len(feature_specs))
        if len(feature_specs) == 1:  # nothing to mix it with, so it passes through
            widths = (feature_specs[0].channels,)
        self.feature_specs = tuple(map(FeatureSpec, widths, (s.stride for s in feature_specs)))
        # Entry i of each list works between levels i and i + 1.
        from_above = [*widths[1:-1], feature_specs[-1].channels]
        between = range(len(widths) - 1)
        self.narrow = nn.ModuleList(ConvNormAct(from_above[i], widths[i]) for i in between)
        self.top_down = nn.ModuleList(
            C3(widths[i] + feature_specs[i].channels, widths[i]) for i in between
        )
        self.shrink = nn.ModuleList(ConvNormAct(widths[i], widths[i], 3, 2) for i in between)
        self.bottom_up = nn.ModuleList(C3(2 * widths[i], widths[i + 1]) for i in between)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        level, narrowed = maps[-1], []
        for i in reversed(range(len(maps) - 1)):
            narrowed.append(self.narrow[i](level))
            level = self.top_down[i](F.interpolate(narrowed[-1], scale_factor=2.0), maps[i])
        outputs = [level]
        for shrink, mix in zip(self.shrink, self.bottom_up, strict=True):
            outputs.append(mix(shrink(outputs[-1]), narrowed.pop()))
        return tuple(outputs)
