"""LightningModules: steps, metrics and the optimiser."""

from lightning_plants.tasks.base import Task
from lightning_plants.tasks.detector import Detector

__all__ = ["Detector", "Task"]
