"""ShuffleNetV2 1.0x (Ma et al., 2018) and the six variations of Yuan et al., 2023.

The base has torchvision's parameter names, so that its weights load as they are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.backbones.published import load_matching, torchvision_weights
from lightning_plants.backbones.stages import kept_strides
from lightning_plants.core.ops.layers import ConvNormAct, SqueezeExcite, interleave
from lightning_plants.core.registry import register_backbone
from lightning_plants.core.structures import Features, FeatureSpec

_STEM = 24
_STAGES = {8: (116, 3), 16: (232, 7), 32: (464, 3)}  # stride: width, plain units
_LAST = 1024


@dataclass(frozen=True)
class Variation:
    """How a variant differs from the plain ShuffleNetV2."""

    kernel: int = 3  # of every depthwise convolution
    side_kernel: int = 3  # of those in the down units' side branches
    se: bool = False  # squeeze and excitation after each stage
    sk: bool = False  # selective kernels in the plain units
    lite: bool = False  # main branches end after their depthwise convolution
    csp: bool = False  # half of a stage's channels skip its plain units


def _pointwise(in_channels: int, out_channels: int) -> ConvNormAct:
    return ConvNormAct(in_channels, out_channels, activation=partial(nn.ReLU, inplace=True))


def _depthwise(channels: int, kernel: int, stride: int) -> list[nn.Module]:
    conv = nn.Conv2d if kernel % 2 else _EvenConv
    return [
        conv(channels, channels, kernel, stride, (kernel - 1) // 2, groups=channels, bias=False),
        nn.BatchNorm2d(channels),
    ]


class _EvenConv(nn.Conv2d):
    """An even kernel that pads odd maps by one more cell, to give a 3x3 kernel's output size."""

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(F.pad(maps, (0, maps.shape[3] % 2, 0, maps.shape[2] % 2)))


class SelectiveKernel(nn.Module):
    """A 3x3 and a dilated 3x3 depthwise branch, weighed channel by channel (Li et al., 2019)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, channels, 3, 1, dilation, dilation, groups=channels),
                nn.BatchNorm2d(channels),
                nn.ReLU(inplace=True),
            )
            for dilation in (1, 2)
        )
        hidden = max(channels // 2, 32)
        self.choose = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, 2 * channels)
        )

    def forward(self, maps: Tensor) -> Tensor:
        plain, dilated = (branch(maps) for branch in self.branches)
        weights = self.choose((plain + dilated).mean((2, 3))).unflatten(1, (2, -1)).softmax(1)
        return plain + (dilated - plain) * weights[:, 1, :, None, None].to(plain.dtype)


class Unit(nn.Module):
    """A ShuffleNetV2 unit: a plain one convolves half of the channels, a down unit all of them."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, kind: Variation) -> None:
        super().__init__()
        half = out_channels // 2
        self.branch1 = None
        if stride > 1:
            side = _depthwise(in_channels, kind.side_kernel, stride)
            self.branch1 = nn.Sequential(*side, *_pointwise(in_channels, half))
        selective = kind.sk and stride == 1
        self.branch2 = nn.Sequential(
            *_pointwise(in_channels if stride > 1 else half, half),
            *([SelectiveKernel(half), nn.Identity()] if selective else ()),
            *(() if selective else _depthwise(half, kind.kernel, stride)),
            *(() if kind.lite else _pointwise(half, half)),
        )

    def forward(self, maps: Tensor) -> Tensor:
        side, main = maps.chunk(2, 1) if self.branch1 is None else (self.branch1(maps), maps)
        return interleave(side, self.branch2(main))


class CrossStage(nn.Sequential):
    """Runs its layers on the second half of the channels alone."""

    def forward(self, maps: Tensor) -> Tensor:
        kept, changed = maps.chunk(2, 1)
        return torch.cat([kept, super().forward(changed)], 1)


def _stage(in_channels: int, width: int, units: int, kind: Variation) -> nn.Sequential:
    inner = width // 2 if kind.csp else width
    plain: list[nn.Module] = [Unit(inner, inner, 1, kind) for _ in range(units)]
    if kind.csp:
        plain = [CrossStage(*plain, _pointwise(inner, inner))]
    attention = [SqueezeExcite(width, reduction=4)] if kind.se else []
    return nn.Sequential(Unit(in_channels, width, 2, kind), *plain, *attention)


class ShuffleNetV2(nn.Module):
    """Maps at strides 4 to 32. Only a classifier gets the last, 1024-wide convolution."""

    def __init__(self, kind: Variation, strides: Sequence[int] | None = None) -> None:
        super().__init__()
        widths = {4: _STEM} | {stride: width for stride, (width, _) in _STAGES.items()}
        self.strides = kept_strides(widths, strides)
        self.size_multiple = 1 if strides == () else self.strides[-1]
        self.conv1 = ConvNormAct(3, _STEM, 3, 2, nn.Identity)
        self.stages = [stride for stride in _STAGES if stride <= self.strides[-1]]
        for number, stride in enumerate(self.stages, 2):
            self.add_module(f"stage{number}", _stage(widths[stride // 2], *_STAGES[stride], kind))
        self.conv5 = None if strides else _pointwise(widths[32], _LAST)
        widths |= {} if strides else {32: _LAST}
        self.feature_specs = tuple(FeatureSpec(widths[stride], stride) for stride in self.strides)

    def forward(self, images: Tensor) -> Features:
        # ReLU commutes with max-pooling, and after it runs on a quarter of the cells.
        maps = {4: F.max_pool2d(self.conv1(images), 3, 2, 1).relu()}
        for number, stride in enumerate(self.stages, 2):
            maps[stride] = self.get_submodule(f"stage{number}")(maps[stride // 2])
        if self.conv5 is not None:
            maps[32] = self.conv5(maps[32])
        return Features.from_maps([maps[stride] for stride in self.strides], images)


def _variant(name: str, kind: Variation) -> Callable[..., ShuffleNetV2]:
    def create(
        pretrained: bool | str = False, strides: Sequence[int] | None = None
    ) -> ShuffleNetV2:
        backbone = ShuffleNetV2(kind, strides)
        if pretrained:
            weights = torchvision_weights(name, "shufflenet_v2_x1_0", pretrained)
            load_matching(backbone, weights, name, whole=kind == Variation())
        return backbone

    return register_backbone(name)(create)


shufflenet_v2 = _variant("shufflenet_v2", Variation())
shufflenet_v2_se = _variant("shufflenet_v2_se", Variation(se=True))
shufflenet_v2_sk = _variant("shufflenet_v2_sk", Variation(sk=True))
shufflenet_v2_k5 = _variant("shufflenet_v2_k5", Variation(kernel=5, side_kernel=5))
shufflenet_v2_ks4 = _variant("shufflenet_v2_ks4", Variation(side_kernel=4))
shufflenet_v2_liteconv = _variant("shufflenet_v2_liteconv", Variation(lite=True))
shufflenet_v2_csp = _variant("shufflenet_v2_csp", Variation(csp=True))
