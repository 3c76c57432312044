"""From a model's small masks and class maps to the pixels of the photo."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.core.boxes import sizes
from lightning_plants.core.images import Size


def reframed(
    masks: Tensor, old_boxes: Tensor, new_boxes: Tensor, outside: str = "border"
) -> Tensor:
    """(N, S, S) masks over `old_boxes`, as masks over `new_boxes`, padded as `outside` says."""
    moved = (old_boxes != new_boxes).any(1)
    if not moved.any():
        return masks
    old, new, steps = old_boxes[moved], new_boxes[moved], torch.arange(masks.shape[-1]) + 0.5
    pixels = new[:, :2, None] + sizes(new)[..., None] * steps / len(steps)
    x, y = ((pixels - old[:, :2, None]) / sizes(old)[..., None].clamp(min=1e-6) * 2 - 1).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1)
    resampled = F.grid_sample(masks[moved, None], grid, padding_mode=outside, align_corners=False)
    return masks.index_put((moved,), resampled[:, 0])


def mask_patch(mask: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, int, int]:
    """An (S, S) mask over a box, as the box's (height, width) bool pixels, their left and top."""
    weights, corner, cells = [], [], np.arange(len(mask), dtype=np.float32)
    for low, high in box.reshape(2, 2).T.tolist():
        pixels = np.arange(round(low), round(high), dtype=np.float32) + 0.5
        places = ((pixels - low) / max(high - low, 1e-6) * len(mask) - 0.5).clip(0, len(mask) - 1)
        weights.append((1 - abs(places[:, None] - cells)).clip(min=0))  # bilinear
        corner.append(round(low))
    return weights[1] @ mask @ weights[0].T >= 0.5, corner[0], corner[1]


def mask_outlines(mask: np.ndarray, box: np.ndarray) -> list[np.ndarray]:
    """The (P, 2) outer outlines of an (S, S) mask over a box, the largest first."""
    from contourpy import contour_generator

    # The edge cells reach to the box, where a ring of nothing closes the outlines.
    steps = np.r_[-1e-6, 0, (np.arange(len(mask)) + 0.5) / len(mask), 1, 1 + 1e-6]
    probs = np.pad(np.pad(mask, 1, "edge"), 1)
    parts: Any = contour_generator(steps, steps, probs, fill_type="OuterOffset").filled(0.5, 2)
    rings = [points[: ends[1] - 1].clip(0, 1) for points, ends in zip(*parts, strict=True)]
    rings.sort(key=lambda ring: -np.ptp(ring, axis=0).prod())
    return [box[:2] + ring * (box[2:] - box[:2]) for ring in rings]


def likeliest_classes(probs: Tensor, size: Size) -> Tensor:
    """(height, width) uint8 labels, from (K, H, W) probabilities of any size."""
    best = probs.new_full(size[::-1], -1)
    labels = torch.zeros_like(best, dtype=torch.uint8)
    for label, class_probs in enumerate(probs):
        class_probs = F.interpolate(class_probs[None, None], size[::-1], mode="bilinear")[0, 0]
        labels.masked_fill_(class_probs > best, label)
        torch.maximum(best, class_probs, out=best)
    return labels
