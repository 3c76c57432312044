"""Necks and heads: features to losses and predictions. Importing a module registers its names."""

from lightning_plants.heads import (
    agnostic,
    agnostic_masks,
    faster_rcnn,
    fpn,
    gfl,
    linear,
    mae_decoder,
    mask_rcnn,
    mc_neck,
    pca,
    points,
    unet,
    value,
    yolo,
    yolo_neck,
)

__all__ = [
    "agnostic",
    "agnostic_masks",
    "faster_rcnn",
    "fpn",
    "gfl",
    "linear",
    "mae_decoder",
    "mask_rcnn",
    "mc_neck",
    "pca",
    "points",
    "unet",
    "value",
    "yolo",
    "yolo_neck",
]
