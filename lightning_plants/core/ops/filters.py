"""Filters on batches of (B, C, H, W) float images."""

import torch
from torch import Tensor
from torch.nn import functional as F


def separable(images: Tensor, across: Tensor | list[float], down: Tensor | list[float]) -> Tensor:
    """Filter along x, then y, mirroring at the edges. A tap may be a (B, 1, 1, 1) tensor."""
    height, width = images.shape[2:]
    padded = F.pad(images, (len(across) // 2,) * 2 + (len(down) // 2,) * 2, "reflect")
    for taps, axis, length in ((across, 3, width), (down, 2, height)):
        total = padded.narrow(axis, 0, length) * taps[0]
        for offset in range(1, len(taps)):
            window, tap = padded.narrow(axis, offset, length), taps[offset]
            total = (
                total.addcmul_(window, tap)
                if torch.is_tensor(tap)
                else total.add_(window, alpha=tap)
            )
        padded = total
    return padded


def gaussian_blur(images: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Blur each image with its entry of the (B,) `sigma`."""
    offsets = torch.arange(-radius, radius + 1, device=images.device)[:, None]
    taps = (-((offsets / sigma) ** 2) / 2).softmax(0)[..., None, None, None]
    return separable(images, taps, taps)
