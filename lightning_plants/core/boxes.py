"""Box maths for every head. Call it on float32: in bf16 a small box barely overlaps itself.

torchvision's IoU losses index with a mask, which a CUDA graph cannot capture.
"""

import math

import torch
from torch import Tensor

EPS = 1e-7
_MAX_LOG_GROWTH = math.log(1000 / 16)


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


def clipped(boxes: Tensor, image_size: tuple[int, int]) -> Tensor:
    """(..., 4) boxes, cut to an image of this height and width."""
    x, y = boxes[..., 0::2].clamp(0, image_size[1]), boxes[..., 1::2].clamp(0, image_size[0])
    return torch.stack([x, y], -1).flatten(-2)


def encode_deltas(boxes: Tensor, anchors: Tensor, shift: float = 1, growth: float = 1) -> Tensor:
    """R-CNN's code for boxes: the shift from their anchors and the log growth, each scaled."""
    reference = sizes(anchors).clamp(min=1e-3)
    moved = (centres(boxes) - centres(anchors)) / reference
    return torch.cat([shift * moved, growth * (sizes(boxes).clamp(min=1e-3) / reference).log()], -1)


def decode_deltas(deltas: Tensor, anchors: Tensor, shift: float = 1, growth: float = 1) -> Tensor:
    """The inverse of `encode_deltas`, with a bound on the growth."""
    grown = (deltas[..., 2:] / growth).clamp(max=_MAX_LOG_GROWTH).exp()
    return from_centres(
        centres(anchors) + deltas[..., :2] / shift * sizes(anchors), grown * sizes(anchors)
    )


def _overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shared area, the union's, and the width and height of the box that encloses both."""
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    aw, ah, bw, bh = ax2 - ax1, ay2 - ay1, bx2 - bx1, by2 - by1
    shared_w = torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)
    shared_h = torch.minimum(ay2, by2) - torch.maximum(ay1, by1)
    intersection = shared_w.relu() * shared_h.relu()
    union = aw * ah + bw * bh - intersection + EPS
    return intersection, union, aw + bw - shared_w, ah + bh - shared_h


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU of boxes paired by position: (..., 4) twice, broadcast, to (...)."""
    intersection, union, _, _ = _overlap(a, b)
    return intersection / union


def generalized_iou(a: Tensor, b: Tensor) -> Tensor:
    """GIoU (Rezatofighi et al., 2019) of boxes paired as in `paired_iou`."""
    intersection, union, width, height = _overlap(a, b)
    return intersection / union - 1 + union / (width * height + EPS)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """CIoU (Zheng et al., 2020) of boxes paired as in `paired_iou`."""
    intersection, union, width, height = _overlap(a, b)
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.unbind(-1), b.unbind(-1)
    iou, diagonal = intersection / union, width.square() + height.square()
    distance = ((ax1 + ax2 - bx1 - bx2).square() + (ay1 + ay2 - by1 - by2).square()) / 4
    angle_a = torch.atan((ax2 - ax1) / (ay2 - ay1 + EPS))
    angle_b = torch.atan((bx2 - bx1) / (by2 - by1 + EPS))
    aspect = (angle_a - angle_b).square() * 4 / math.pi**2
    weight = (aspect / (1 - iou + aspect + EPS)).detach()
    return iou - distance / (diagonal + EPS) - weight * aspect
