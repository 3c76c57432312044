"""Windows several times as wide as a model's images, which spare it most of their overlaps.

Tiles that overlap by a quarter show each pixel 1.8 times. Three times as wide, with the same margin
and at the same resolution, they show it 1.2 times.
"""

import math
from dataclasses import replace
from typing import Any

import torch

from lightning_plants.core.errors import UserError
from lightning_plants.core.images import Size
from lightning_plants.core.protocols import MayBeLocal
from lightning_plants.core.system.hardware import device_of
from lightning_plants.core.tiles import tile_count
from lightning_plants.inference.pipeline import Pipeline
from lightning_plants.models.model import Model

_MOST_SIDE, _MOST_TIMES = 1280, 4  # of the model's input; wider windows gain little
_LEAST_BATCH = 2  # so that two cores have one each
_FAR = 2048  # pixels, beyond the sight of a stack of convolutions


@torch.no_grad()
def is_local(model: Any) -> bool:
    """Whether what a model finds at a place depends only on the pixels around it.

    Attention, squeeze-and-excitation, GroupNorm and enhancers read the whole image.
    """
    if not (isinstance(model, Model) and isinstance(model.head, MayBeLocal)):
        return False
    if not model.head.is_local or model.preprocessing.enhancer:
        return False
    shape = 2, model.preprocessing.channels, model.encoder.size_multiple, _FAR
    strips = torch.arange(float(_FAR), device=device_of(model)).sin().expand(shape).clone()
    strips[1, ..., -_FAR // 4 :] += 2
    try:
        near_ends = [level[..., 0] for level in model.encoder(strips).maps]
    except RuntimeError, UserError:  # it takes only the size that it was built for
        return False
    return all((a - b).norm() <= 1e-5 * a.norm() for a, b in near_ends)


def widening(model: Any, size: Size, side: int) -> float:
    """How many times as wide as `side` the windows of a raster should be, for the least work."""
    trained = model.preprocessing.image_size
    widest = min(_MOST_TIMES * trained, _MOST_SIDE, trained * min(size) // side)
    if widest <= trained or not is_local(model):
        return 1
    widths = range(trained, widest + 1, model.encoder.size_multiple)
    return min(widths, key=lambda x: x**2 * tile_count(size, side, x / trained)) / trained


def widened(pipeline: Pipeline, times: float) -> Pipeline:
    """The pipeline for such windows, with about as many pixels in a batch."""
    trained, batch_size = pipeline.preprocessing, pipeline.batch_size
    batch_size = min(batch_size, max(math.ceil(batch_size / times**2), _LEAST_BATCH))
    wide = replace(trained, image_size=round(times * trained.image_size))
    return replace(pipeline, preprocessing=wide, batch_size=batch_size)
