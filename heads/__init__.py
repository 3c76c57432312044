"""Necks and heads: features to losses and predictions. Importing a module registers its names."""

from lightning_plants.heads import yolo, yolo_neck

__all__ = ["yolo", "yolo_neck"]
