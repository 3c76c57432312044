"""Necks and heads: features to losses and predictions. Importing a module registers its names."""

from lightning_plants.heads import linear, mae_decoder, yolo, yolo_neck

__all__ = ["linear", "mae_decoder", "yolo", "yolo_neck"]
