"""ULS-FRCN's backbones (Plants 2025, 14(16), 2533): ResNet-50, its light form, and Split SAM.

Parameters have torchvision's names, so that ImageNet weights load wherever their shapes fit.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.backbones.published import load_matching, timm_weights
from lightning_plants.backbones.stages import kept_strides
from lightning_plants.core.errors import require
from lightning_plants.core.registry import register_backbone
from lightning_plants.core.structures import Features, FeatureSpec

_STRIDES = (4, 8, 16, 32)


class SplitSam(nn.Module):
    """Spatial attention for each group of channels, from the group's maximum and mean."""

    def __init__(self, groups: int = 1) -> None:
        super().__init__()
        self.groups = groups
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        grouped = maps.unflatten(1, (self.groups, -1))
        summary = torch.stack([grouped.max(2).values, grouped.mean(2)], 2)
        attention = self.conv(summary.flatten(0, 1)).sigmoid().unflatten(0, (maps.shape[0], -1))
        if self.groups == 1:  # keeps the maps' memory layout
            return maps * attention[:, 0]
        return (grouped * attention).flatten(1, 2)


class Bottleneck(nn.Module):
    """A bottleneck block, with the stride on its first convolution as in ResNet and the paper.

    A light block is half as wide inside, and its 3x3 convolution is depthwise.
    """

    def __init__(
        self, in_channels: int, planes: int, stride: int, light: bool, sam_groups: int
    ) -> None:
        super().__init__()
        inner, out_channels = planes // 2 if light else planes, 4 * planes
        self.conv1 = nn.Conv2d(in_channels, inner, 1, stride, bias=False)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = nn.Conv2d(inner, inner, 3, 1, 1, groups=inner if light else 1, bias=False)
        self.bn2 = nn.BatchNorm2d(inner)
        self.conv3 = nn.Conv2d(inner, out_channels, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(out_channels)
        nn.init.constant_(self.bn3.weight, 0.1)  # a new block starts close to its shortcut
        self.attention = SplitSam(sam_groups) if sam_groups else nn.Identity()
        self.downsample: nn.Module = nn.Identity()
        if stride > 1 or in_channels != out_channels:
            project = nn.Conv2d(in_channels, out_channels, 1, stride, bias=False)
            self.downsample = nn.Sequential(project, nn.BatchNorm2d(out_channels))

    def forward(self, maps: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(maps)).relu_()
        inner = self.bn2(self.conv2(inner)).relu_()
        return (self.attention(self.bn3(self.conv3(inner))) + self.downsample(maps)).relu_()


class ResNet(nn.Module):
    """Maps at strides 4 to 32. Their sizes round up, as 600 px give 38 cells at stride 16."""

    size_multiple = 4

    def __init__(
        self,
        light: bool,
        sam_groups: int,
        width: int,
        depths: Sequence[int],
        strides: Sequence[int] | None,
    ) -> None:
        super().__init__()
        require(
            width >= 2
            and len(depths) == 4
            and min(depths) > 0
            and 4 * width % (sam_groups or 1) == 0,
            f"A ResNet takes a width of 2 or more ({width}), four depths ({depths}), and groups "
            f"({sam_groups}) that divide four times the width. Change --model.backbone_options.",
        )
        self.strides = kept_strides(_STRIDES, strides)
        self.conv1 = nn.Conv2d(3, width, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        channels, specs = width, []
        for level, stride in enumerate(s for s in _STRIDES if s <= self.strides[-1]):
            planes, blocks = width << level, []
            for step in [1 + (level > 0)] + [1] * (depths[level] - 1):
                blocks.append(Bottleneck(channels, planes, step, light, sam_groups))
                channels = 4 * planes
            self.add_module(f"layer{level + 1}", nn.Sequential(*blocks))
            specs.append(FeatureSpec(channels, stride))
        self.feature_specs = tuple(spec for spec in specs if spec.stride in self.strides)

    def split_last_stage(self) -> tuple[nn.Module, int]:
        """Stop before the last stage, and hand over that stage and its width to a C4 head."""
        *self.strides, last = self.strides
        stage = self.get_submodule(f"layer{_STRIDES.index(last) + 1}")
        width = self.feature_specs[-1][0]
        self.feature_specs = self.feature_specs[:-1]
        return stage, width

    def forward(self, images: Tensor) -> Features:
        level = F.max_pool2d(self.bn1(self.conv1(images)), 3, 2, ceil_mode=True).relu()
        maps = {}
        for number, stride in enumerate(_STRIDES[: _STRIDES.index(self.strides[-1]) + 1], 1):
            maps[stride] = level = self.get_submodule(f"layer{number}")(level)
        return Features.from_maps([maps[stride] for stride in self.strides], images)


def _variant(name: str, light: bool, sam_groups: int) -> Callable[..., ResNet]:
    def create(
        pretrained: bool | str = False,
        strides: Sequence[int] | None = None,
        width: int = 64,
        depths: Sequence[int] = (3, 4, 6, 3),
        sam_groups: int = sam_groups,
    ) -> ResNet:
        backbone = ResNet(light, sam_groups, width, depths, strides)
        if pretrained:
            weights = timm_weights(name, "resnet50.a1_in1k", pretrained)
            if light:  # a last BatchNorm has the right shape, but not its convolution's weights
                weights = {key: value for key, value in weights.items() if ".bn3." not in key}
            load_matching(backbone, weights, name, whole=not (light or sam_groups))
        return backbone

    return register_backbone(name)(create)


resnet50 = _variant("resnet50", light=False, sam_groups=0)
resnet_light = _variant("resnet_light", light=True, sam_groups=0)
resnet_light_sam = _variant("resnet_light_sam", light=True, sam_groups=1)
