"""A frozen DINOv2's maps of photos, computed once and kept in the cache folder."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lightning_plants.core.images import Size, within
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.datamodules.loading.cache import CACHE_GB, cached_rows
from lightning_plants.inference.frames import Frame
from lightning_plants.models.model import create_backbone

STRIDE = 16
_BACKBONE, _BLOCKS = "timm/vit_small_patch14_dinov2.lvd142m", [2, 5, 8, 11]
_PIECE = 24  # cells. Larger photos are encoded in pieces, as attention grows with the square.


def grid_of(size: Size, side: int) -> Size:
    """The columns and rows of the map of a photo whose long side is scaled to `side`."""
    width, height = within(side)(size)
    return max(2, round(width / STRIDE)), max(2, round(height / STRIDE))


class FrozenMaps:
    """Call it with a photo, its size and a side, for its (C, rows, columns) map."""

    def __init__(self, device: torch.device) -> None:
        backbone = create_backbone(_BACKBONE, strides=(STRIDE,), pretrained=True, blocks=_BLOCKS)
        self._backbone, self.device = backbone.eval().to(device), device
        self.channels = backbone.feature_specs[0].channels

    def __call__(self, frame: Frame, size: Size, side: int, mirrored: bool = False) -> Tensor:
        (columns, rows), status = grid_of(size, side), frame.path.stat()
        identity = _BACKBONE, frame.path, status.st_size, status.st_mtime_ns, frame.value_range
        shape = self.channels, rows, 2 * columns

        def encoded() -> np.ndarray:
            return self._encode(frame, columns, rows, mirrored).half().cpu().numpy().view(np.uint8)

        kept = cached_rows((identity, mirrored), shape, encoded, int(CACHE_GB * 1e9), "")
        values = (encoded() if kept is None else kept).view(np.float16)
        return torch.tensor(values, device=self.device).float()

    @torch.no_grad()
    def _encode(self, frame: Frame, columns: int, rows: int, mirrored: bool) -> Tensor:
        size = columns * STRIDE, rows * STRIDE
        picture = frame.load(lambda _: size)[0].resize(size, Image.Resampling.BILINEAR)
        pixels = torch.tensor(np.asarray(picture), device=self.device).permute(2, 0, 1)[None]
        images = Preprocessing(max(size)).normalise(pixels.flip(3) if mirrored else pixels)
        height, width = (STRIDE * math.ceil(n / math.ceil(n / _PIECE)) for n in (rows, columns))
        strips = (
            torch.cat([self._backbone(piece).maps[0][0] for piece in strip.split(width, 3)], 2)
            for strip in images.split(height, 2)
        )
        return torch.cat(list(strips), 1)
