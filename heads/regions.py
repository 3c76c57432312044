"""From boxes to fixed-size crops of the maps, and from those to one vector each."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align, roi_pool

from lightning_plants.core.boxes import areas

_STRIDES_A_SIDE = 14  # a box of 224 px is read at stride 16 (Lin et al., 2017)
_AT_ONCE = 512  # regions in prediction, which bounds its memory


def in_parts(work: Callable[..., Tensor], *fields: Tensor) -> Tensor:
    """Apply `work` to the regions' fields in chunks; in an export, which has no loop, at once."""
    if torch.compiler.is_exporting():
        # Two rows of padding spare the traced layers the special cases of 0 and 1 regions.
        padded = (torch.cat([field, field.new_zeros(2, *field.shape[1:])]) for field in fields)
        return work(*padded)[torch.arange(fields[0].shape[0])]
    return torch.cat(list(map(work, *(field.split(_AT_ONCE) for field in fields))))


def _rois(boxes: Tensor, images: Tensor) -> Tensor:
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
    log_stride = (areas(boxes).clamp(min=1).sqrt() / _STRIDES_A_SIDE).log2() + 1e-6
    levels = sum((log_stride >= math.log2(stride)).long() for stride in strides[1:])
    levels = torch.zeros_like(images) + levels
    rois = _rois(boxes, images)
    places = [(levels == i).nonzero()[:, 0] for i in range(len(maps))]
    crops = [
        _aligned(level.float(), rois[indices], size, stride, samples)
        for level, stride, indices in zip(maps, strides, places, strict=True)
    ]
    return torch.cat(crops).index_select(0, torch.cat(places).argsort())


def _aligned(level: Tensor, rois: Tensor, size: int, stride: int, samples: int) -> Tensor:
    """RoIAlign on one level.

    On the CPU torchvision's gradient takes one thread, and one channel at a time. So training
    there makes each bin a weighted sum of whole cells, which gives the same result.
    """
    if not (level.is_cpu and level.requires_grad and samples > 0 and len(rois)):
        return roi_align(level, rois, size, 1 / stride, sampling_ratio=samples, aligned=True)
    _, channels, height, width = level.shape
    low, high = (rois[:, 1:, None].detach() / stride - 0.5).split(2, 1)
    at = low + (high - low) * (torch.arange(size * samples) + 0.5) / (size * samples)
    last = torch.tensor([[width - 1], [height - 1]])
    counts = ((at >= -1) & (at <= last + 1)) / samples
    at = at.nan_to_num().clamp(min=0).minimum(last)
    before, share = at.long(), at.frac()
    (x, y), (weight_x, weight_y) = (
        torch.stack(pair, -1).view(len(rois), 2, size, -1).unbind(1)
        for pair in ((before, (before + 1).minimum(last)), ((1 - share) * counts, share * counts))
    )
    y = y + rois[:, 0, None, None].long() * height
    cells = y[:, :, None, :, None] * width + x[:, None, :, None]
    weights = weight_y[:, :, None, :, None] * weight_x[:, None, :, None]
    bins = F.embedding_bag(
        cells.flatten(3).flatten(0, 2),
        level.permute(0, 2, 3, 1).reshape(-1, channels),
        mode="sum",
        per_sample_weights=weights.flatten(3).flatten(0, 2),
    )
    return bins.view(-1, size, size, channels).permute(0, 3, 1, 2)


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
        # The list hides the stage from nn.Module: it is saved, trained and frozen as the backbone.
        self._stage, self.stride, self.size, self.width = [stage], stride, size, width

    def forward(self, maps: Sequence[Tensor], boxes: Tensor, images: Tensor) -> Tensor:
        crops = roi_pool(maps[0].float(), _rois(boxes, images), self.size, 1 / self.stride)
        return self._stage[0](crops).mean((2, 3))
