"""Semantic segmentation."""

from lightning_plants.tasks.base import Task


class Segmenter(Task):
    """Names the class of every pixel."""

    kinds = ("semantic",)
    default_head = "unet"
