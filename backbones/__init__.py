"""Backbones: images to features. Importing a module registers its names."""

from lightning_plants.backbones import timm_adapter, vit

__all__ = ["timm_adapter", "vit"]
