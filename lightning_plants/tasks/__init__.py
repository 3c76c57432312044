"""A folder for each task, with all that is particular to it. Importing one registers it.

The LightningModules are loaded on first use, so that looking up a task needs no torch.
"""

from typing import TYPE_CHECKING, Any

import lightning_plants
from lightning_plants.tasks import classify, detect, pretrain, regress, semantic

if TYPE_CHECKING:
    from lightning_plants.tasks.classify.module import Classifier
    from lightning_plants.tasks.detect.module import Detector
    from lightning_plants.tasks.pretrain.module import MaskedAutoencoder
    from lightning_plants.tasks.regress.module import Regressor
    from lightning_plants.tasks.semantic.module import Segmenter

MODULES = ("Classifier", "Detector", "MaskedAutoencoder", "Regressor", "Segmenter")
__all__ = [
    "Classifier",
    "Detector",
    "MaskedAutoencoder",
    "Regressor",
    "Segmenter",
    "classify",
    "detect",
    "pretrain",
    "regress",
    "semantic",
]


def __getattr__(name: str) -> Any:
    """The class paths that configs hold, such as `lightning_plants.tasks.Detector`."""
    if name not in MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(lightning_plants, name)
