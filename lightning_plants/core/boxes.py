"""Box maths for every head. Call it on float32: in bf16 a small box barely overlaps itself.

torchvision's CIoU loss indexes with a mask, which a CUDA graph cannot capture.
"""

import math

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from lightning_plants.core.hardware import without_autocast
from lightning_plants.core.structures import Detections

EPS = 1e-7


def centres(boxes: Tensor) -> Tensor:
    """(..., 4) to (..., 2) x and y."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Tensor) -> Tensor:
    """(..., 4) to (..., 2) width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: Tensor) -> Tensor:
    """(..., 4) to (...)."""
    width, height = sizes(boxes).unbind(-1)
    return width * height


def from_centres(xy: Tensor, wh: Tensor) -> Tensor:
    """Centres and sizes, each (..., 2), to xyxy."""
    return torch.cat([xy - wh / 2, xy + wh / 2], -1)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """CIoU (Zheng et al., 2020) of boxes paired by position: (..., 4) twice to (...)."""
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    aw, ah, bw, bh = ax2 - ax1, ay2 - ay1, bx2 - bx1, by2 - by1
    shared_w = torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)
    shared_h = torch.minimum(ay2, by2) - torch.maximum(ay1, by1)
    shared = shared_w.relu() * shared_h.relu()
    iou = shared / (aw * ah + bw * bh - shared + EPS)
    diagonal = (aw + bw - shared_w).square() + (ah + bh - shared_h).square()
    distance = ((ax1 + ax2 - bx1 - bx2).square() + (ay1 + ay2 - by1 - by2).square()) / 4
    aspect = (torch.atan(aw / (ah + EPS)) - torch.atan(bw / (bh + EPS))).square() * 4 / math.pi**2
    weight = (aspect / (1 - iou + aspect + EPS)).detach()
    return iou - distance / (diagonal + EPS) - weight * aspect


def suppress(
    boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float, iou: float
) -> list[Detections]:
    """Class-wise NMS of (B, N, 4) candidates that score at least `threshold`, with no cap."""
    results = []
    with without_autocast(boxes.device):
        for candidates in map(Detections, boxes.float(), scores.float(), labels):
            found = candidates[candidates.scores >= threshold]
            results.append(found[batched_nms(found.boxes, found.scores, found.labels, iou)])
    return results
