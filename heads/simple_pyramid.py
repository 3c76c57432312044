"""Several scales from a single-scale backbone, after ViTDet (Li et al., 2022)."""

from collections.abc import Sequence

from torch import Tensor, nn

from lightning_plants.core.errors import require
from lightning_plants.core.ops.layers import ConvNormAct
from lightning_plants.core.structures import FeatureSpec


def level_widths(widths: Sequence[int] | None, levels: int) -> list[int]:
    """The channels of each level, fine to coarse: those given, or 128, 256, 512 and so on."""
    chosen = list(widths or (128 << level for level in range(levels)))
    require(
        len(chosen) == levels and min(chosen) >= 2,
        f"--model.neck_options.widths is {chosen}. Give {levels} widths, one for each level.",
    )
    return chosen


class SimplePyramid(nn.Module):
    """Transposed convolutions for finer strides and max-pooling for coarser ones."""

    def __init__(
        self, source: FeatureSpec, strides: Sequence[int], widths: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        self.feature_specs = tuple(map(FeatureSpec, level_widths(widths, len(strides)), strides))
        self.levels = nn.ModuleList(_level(source, spec) for spec in self.feature_specs)

    def forward(self, source: Tensor) -> tuple[Tensor, ...]:
        return tuple(level(source) for level in self.levels)


def _level(source: FeatureSpec, target: FeatureSpec) -> nn.Sequential:
    channels, stride = source
    require(
        stride.bit_count() == target.stride.bit_count() == 1,
        f"A map of stride {stride} cannot be brought to {target.stride}. Use powers of two.",
    )
    layers: list[nn.Module] = []
    while stride > target.stride:
        if layers:
            layers += [nn.BatchNorm2d(channels), nn.SiLU()]
        layers.append(nn.ConvTranspose2d(channels, channels // 2, 2, 2))
        channels, stride = channels // 2, stride // 2
    if stride < target.stride:
        layers.append(nn.MaxPool2d(target.stride // stride))
    width = target.channels
    return nn.Sequential(*layers, ConvNormAct(channels, width), ConvNormAct(width, width, 3))
