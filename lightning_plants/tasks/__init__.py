"""A folder for each task, with all that is particular to it. Importing one registers it.

The LightningModules are loaded on first use, so that looking up a task needs no torch.
"""

from importlib import import_module
from typing import Any

from lightning_plants.tasks import classify, count, detect, pretrain, regress, semantic

__all__ = ["classify", "count", "detect", "pretrain", "regress", "semantic"]

MODULES = ("Classifier", "Detector", "MaskedAutoencoder", "Regressor", "Segmenter")


def __getattr__(name: str) -> Any:
    """The class paths that configs hold, such as `lightning_plants.tasks.Detector`."""
    if name not in MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("lightning_plants"), name)
