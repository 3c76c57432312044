"""From boxes to fixed-size crops of the maps, and from those to one vector each."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import roi_align, roi_pool

from lightning_plants.core.boxes import areas

_STRIDES_A_SIDE = 14  # a box of 224 px is read at stride 16 (Lin et al., 2017)
_AT_ONCE = 512  # regions in prediction, which bounds its memory


def in_parts(work: Callable[..., Tensor], *fields: Tensor) -> Tensor:
    """`work` on the regions' fields, some regions at a time. An exported graph has no loop."""
    if torch.compiler.is_exporting():
        # With two more, no layer has to know whether there are none, one or several.
        padded = (torch.cat([field, field.new_zeros(2, *field.shape[1:])]) for field in fields)
        return work(*padded)[torch.arange(fields[0].shape[0])]
    return torch.cat(list(map(work, *(field.split(_AT_ONCE) for field in fields))))


def _listed(boxes: Tensor, images: Tensor) -> Tensor:
    return torch.cat([images[:, None].to(boxes), boxes], 1)


def aligned_crops(
    maps: Sequence[Tensor],
    strides: Sequence[int],
    boxes: Tensor,
    images: Tensor,
    size: int,
    samples: int = 2,
) -> Tensor:
    """(N, channels, size, size) by RoIAlign, each (N, 4) box from the level that suits it."""
    wanted = (areas(boxes).clamp(min=1).sqrt() / _STRIDES_A_SIDE).log2() + 1e-6
    levels = sum((wanted >= math.log2(stride)).long() for stride in strides[1:])
    levels = torch.zeros_like(images) + levels
    listed, places = (
        _listed(boxes, images),
        [(levels == i).nonzero()[:, 0] for i in range(len(maps))],
    )
    crops = [
        roi_align(
            level.float(), listed[own], size, 1 / stride, sampling_ratio=samples, aligned=True
        )
        for level, stride, own in zip(maps, strides, places, strict=True)
    ]
    return torch.cat(crops).index_select(0, torch.cat(places).argsort())


class MlpRegions(nn.Module):
    """RoIAlign and two linear layers."""

    def __init__(self, channels: int, strides: Sequence[int], size: int, width: int) -> None:
        super().__init__()
        self.strides, self.size, self.width = strides, size, width
        first, second = nn.Linear(channels * size**2, width), nn.Linear(width, width)
        self.layers = nn.Sequential(nn.Flatten(), first, nn.ReLU(True), second, nn.ReLU(True))

    def forward(self, maps: Sequence[Tensor], boxes: Tensor, images: Tensor) -> Tensor:
        return self.layers(aligned_crops(maps, self.strides, boxes, images, self.size))


class StageRegions(nn.Module):
    """The C4 head: RoIPool, the backbone's last stage, and an average."""

    def __init__(self, stage: nn.Module, stride: int, size: int, width: int) -> None:
        super().__init__()
        # In a list, so that it stays the backbone's: for its weights, learning rate and freezing.
        self._stage, self.stride, self.size, self.width = [stage], stride, size, width

    def forward(self, maps: Sequence[Tensor], boxes: Tensor, images: Tensor) -> Tensor:
        crops = roi_pool(maps[0].float(), _listed(boxes, images), self.size, 1 / self.stride)
        return self._stage[0](crops).mean((2, 3))
