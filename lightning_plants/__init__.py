"""Train plant-image models with swappable backbones and heads, on PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_plants.cascade.stages import Cascade as Cascade
    from lightning_plants.core.errors import UserError as UserError
    from lightning_plants.core.losses import Ratio as Ratio
    from lightning_plants.core.registry import register_backbone as register_backbone
    from lightning_plants.core.registry import register_dataset as register_dataset
    from lightning_plants.core.registry import register_head as register_head
    from lightning_plants.core.registry import register_neck as register_neck
    from lightning_plants.core.structures import Detections as Detections
    from lightning_plants.core.structures import Features as Features
    from lightning_plants.core.structures import FeatureSpec as FeatureSpec
    from lightning_plants.core.structures import Targets as Targets
    from lightning_plants.datamodules.module import PlantData as PlantData
    from lightning_plants.datamodules.named_sets import NamedData as NamedData
    from lightning_plants.datamodules.reading import read_dataset as read_dataset
    from lightning_plants.inference.predictor import load as load
    from lightning_plants.models.file import save_model as save_model
    from lightning_plants.models.model import create_backbone as create_backbone
    from lightning_plants.tasks import Classifier as Classifier
    from lightning_plants.tasks import Detector as Detector
    from lightning_plants.tasks import MaskedAutoencoder as MaskedAutoencoder
    from lightning_plants.tasks import Segmenter as Segmenter

__version__ = "0.2.0"

# Imported on first use, so that `lightning --help` does not wait for torch.
_HOMES = {
    "Cascade": "cascade.stages",
    "Classifier": "tasks",
    "Detections": "core.structures",
    "Detector": "tasks",
    "FeatureSpec": "core.structures",
    "Features": "core.structures",
    "MaskedAutoencoder": "tasks",
    "NamedData": "datamodules.named_sets",
    "PlantData": "datamodules.module",
    "Ratio": "core.losses",
    "Segmenter": "tasks",
    "Targets": "core.structures",
    "UserError": "core.errors",
    "create_backbone": "models.model",
    "load": "inference.predictor",
    "read_dataset": "datamodules.reading",
    "register_backbone": "core.registry",
    "register_dataset": "core.registry",
    "register_head": "core.registry",
    "register_neck": "core.registry",
    "save_model": "models.file",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
