"""Backbones: images to features. Importing a module registers its names."""

from lightning_plants.backbones import mc_resnet, resnet, shufflenet, swin, timm_adapter, vit

__all__ = ["mc_resnet", "resnet", "shufflenet", "swin", "timm_adapter", "vit"]
