"""The feature pyramid network (Lin et al., 2017)."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.errors import require
from lightning_plants.core.ops.layers import ConvNormAct
from lightning_plants.core.registry import register_neck
from lightning_plants.core.structures import FeatureSpec


@register_neck("fpn")
class Fpn(nn.Module):
    """1x1 laterals, added from the top down, and a 3x3 convolution on each level.

    Args:
        feature_specs: The maps that come in.
        width: The channels of every map that goes out.
        norm: Whether the convolutions have BatchNorm, and the 3x3 ones an activation.
    """

    def __init__(
        self, feature_specs: Sequence[FeatureSpec], width: int = 256, norm: bool = False
    ) -> None:
        super().__init__()
        require(width > 0, f"The FPN's width is {width}. Give 1 or more.")
        self.feature_specs = tuple(FeatureSpec(width, spec.stride) for spec in feature_specs)
        self.laterals, self.outputs = nn.ModuleList(), nn.ModuleList()
        for channels, _ in feature_specs:
            if norm:
                self.laterals.append(ConvNormAct(channels, width, activation=nn.Identity))
                self.outputs.append(ConvNormAct(width, width, 3, activation=nn.ReLU))
            else:
                self.laterals.append(_plain(channels, width, 1))
                self.outputs.append(_plain(width, width, 3))

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        merged = [lateral(level) for lateral, level in zip(self.laterals, maps, strict=True)]
        for level in reversed(range(len(merged) - 1)):
            merged[level] = merged[level] + F.interpolate(
                merged[level + 1], merged[level].shape[2:]
            )
        return tuple(output(level) for output, level in zip(self.outputs, merged, strict=True))


def _plain(in_channels: int, out_channels: int, kernel: int) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, kernel, padding=kernel // 2)
    nn.init.kaiming_uniform_(conv.weight, a=1)
    nn.init.zeros_(conv.get_parameter("bias"))
    return conv


class SameWidth(nn.ModuleList):
    """Projects all maps to the narrowest one's width, for heads whose levels share weights."""

    def __init__(self, feature_specs: Sequence[FeatureSpec]) -> None:
        width = min(spec.channels for spec in feature_specs)
        super().__init__(
            nn.Identity() if c == width else _plain(c, width, 1) for c, _ in feature_specs
        )
        self.width = width

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [adapt(level) for adapt, level in zip(self, maps, strict=True)]
