"""Backbones: images to features. Importing a module registers its names."""

from lightning_plants.backbones import shufflenet, timm_adapter, vit

__all__ = ["shufflenet", "timm_adapter", "vit"]
