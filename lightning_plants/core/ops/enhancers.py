"""The image enhancers that ULS-FRCN compares, on (B, 3, H, W) floats from 0 to 255.

The paper defines unsharp masking and only names the others; docs/data.md has our definitions.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from lightning_plants.core.ops.filters import gaussian_blur, separable


def _unsharp(images: Tensor) -> Tensor:
    return images + 1.5 * (images - gaussian_blur(images, images.new_ones(1), radius=3))


def _laplace(images: Tensor) -> Tensor:
    second = [1.0, -2.0, 1.0]
    return images - separable(images, second, [1.0]) - separable(images, [1.0], second)


def _sobel(images: Tensor) -> Tensor:
    derivative, smooth = [-1.0, 0.0, 1.0], [1.0, 2.0, 1.0]
    grad_x, grad_y = separable(images, derivative, smooth), separable(images, smooth, derivative)
    return images + 0.5 * (grad_x.square() + grad_y.square()).sqrt()


def _high_boost(images: Tensor) -> Tensor:
    return 2.2 * images - separable(images, [1 / 3] * 3, [1 / 3] * 3)


def _hsv_v(images: Tensor) -> Tensor:
    """Equalise the histogram of V. Scaling a pixel's channels alike keeps hue and saturation."""
    value = images.amax(1, keepdim=True)
    levels = value.round().long().flatten(1)
    counts = images.new_zeros(images.shape[0], 256).scatter_add(
        1, levels, torch.ones_like(value).flatten(1)
    )
    darkest = counts.gather(1, levels.amin(1, keepdim=True))
    rest = levels.shape[1] - darkest
    table = (counts.cumsum(1) - darkest) * 255 / rest.clamp(min=1)
    equalised = images * table.gather(1, levels).view_as(value) / value.clamp(min=1e-3)
    return torch.where(rest[..., None, None] > 0, equalised, images)


ENHANCERS: dict[str, Callable[[Tensor], Tensor]] = {
    "unsharp": _unsharp,
    "laplace": _laplace,
    "sobel": _sobel,
    "high_boost": _high_boost,
    "hsv_v": _hsv_v,
}
