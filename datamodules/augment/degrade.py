"""Blur, noise and Cutout. They leave every label as it is."""

import torch
from torch import Tensor

from lightning_plants.core.images import PAD
from lightning_plants.core.ops.filters import gaussian_blur
from lightning_plants.datamodules.augment.rng import BatchRng

NAMES = ("blur", "noise", "cutout")
_SQUARES = 4


def degrade(images: Tensor, rng: BatchRng) -> Tensor:
    """Apply the chosen ones of blur, noise and Cutout to (B, 3, S, S) images from 0 to 255."""
    count = len(images)
    if rng.uses("blur"):
        images = gaussian_blur(images, rng.amount("blur", 0.1, 2, 1e-3, count), radius=5)
    if rng.uses("noise"):
        sigma = rng.amount("noise", 0, 0.05 * 255, 0, count, 1, 1, 1)
        images = (images + sigma * rng.normal(*images.shape)).clamp_(0, 255)
    if rng.uses("cutout"):
        side = images.shape[-1]
        length = (rng.uniform(0.05, 0.15, count, _SQUARES, 1) * side).round()
        corner = (rng.uniform(0, 1, count, _SQUARES, 2) * (side - length)).round()
        # One to four of the squares are used; the others get no size.
        used = torch.arange(_SQUARES, device=rng.device) <= rng.uniform(0, _SQUARES, count, 1)
        length = length * (used & rng.applies("cutout", count, 1))[..., None]
        covered = inside(torch.cat([corner, corner + length], -1), side).any(1, keepdim=True)
        images = images.masked_fill(covered, PAD)
    return images


def inside(boxes: Tensor, side: int) -> Tensor:
    """(..., side, side) bool: the pixels of each of the (..., 4) boxes."""
    axis = torch.arange(side, device=boxes.device) + 0.5
    x, y = ((axis > boxes[..., :2, None]) & (axis < boxes[..., 2:, None])).unbind(-2)
    return x[..., None, :] & y[..., :, None]
