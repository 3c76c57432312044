"""LightningModules: steps, metrics and the optimiser."""

from lightning_plants.tasks.base import Task
from lightning_plants.tasks.classifier import Classifier
from lightning_plants.tasks.detector import Detector
from lightning_plants.tasks.masked_autoencoder import MaskedAutoencoder
from lightning_plants.tasks.segmenter import Segmenter

__all__ = ["Classifier", "Detector", "MaskedAutoencoder", "Segmenter", "Task"]
