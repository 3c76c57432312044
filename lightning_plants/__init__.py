"""Train plant-image models with swappable backbones and heads, on PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers
    from lightning_plants.cascade.deficit import deficit as deficit
    from lightning_plants.cascade.stages import Cascade as Cascade
    from lightning_plants.core.errors import UserError as UserError
    from lightning_plants.core.losses import Ratio as Ratio
    from lightning_plants.core.protocols import Backbone as Backbone
    from lightning_plants.core.protocols import Head as Head
    from lightning_plants.core.protocols import Neck as Neck
    from lightning_plants.core.registry import register_augmentation as register_augmentation
    from lightning_plants.core.registry import register_backbone as register_backbone
    from lightning_plants.core.registry import register_dataset as register_dataset
    from lightning_plants.core.registry import register_head as register_head
    from lightning_plants.core.registry import register_neck as register_neck
    from lightning_plants.core.registry import register_task as register_task
    from lightning_plants.core.structures import Batch as Batch
    from lightning_plants.core.structures import BatchHead as BatchHead
    from lightning_plants.core.structures import Detections as Detections
    from lightning_plants.core.structures import Features as Features
    from lightning_plants.core.structures import FeatureSpec as FeatureSpec
    from lightning_plants.core.structures import Targets as Targets
    from lightning_plants.core.task import Score as Score
    from lightning_plants.core.task import Task as Task
    from lightning_plants.datamodules.module import PlantData as PlantData
    from lightning_plants.datamodules.named_sets import NamedData as NamedData
    from lightning_plants.datamodules.reading import read_dataset as read_dataset
    from lightning_plants.evaluation.metric import PerImageMetric as PerImageMetric
    from lightning_plants.evaluation.scores import Scores as Scores
    from lightning_plants.inference.predictor import load as load
    from lightning_plants.inference.result_list import Results as Results
    from lightning_plants.inference.results import Result as Result
    from lightning_plants.models.file import save_model as save_model
    from lightning_plants.models.model import create_backbone as create_backbone
    from lightning_plants.runs.audit import audit as audit
    from lightning_plants.runs.audit import available as available
    from lightning_plants.runs.compare import compare as compare
    from lightning_plants.runs.crossval import crossval as crossval
    from lightning_plants.runs.explain import explain as explain
    from lightning_plants.runs.export import export as export
    from lightning_plants.runs.fit import fit as fit
    from lightning_plants.runs.predict import predict as predict
    from lightning_plants.runs.profile import profile as profile
    from lightning_plants.runs.run import Run as Run
    from lightning_plants.runs.score import test as test
    from lightning_plants.runs.score import validate as validate
    from lightning_plants.runs.serve import serve as serve
    from lightning_plants.runs.sweep import sweep as sweep
    from lightning_plants.tasks.classify.module import Classifier as Classifier
    from lightning_plants.tasks.detect.module import Detector as Detector
    from lightning_plants.tasks.pretrain.module import MaskedAutoencoder as MaskedAutoencoder
    from lightning_plants.tasks.regress.module import Regressor as Regressor
    from lightning_plants.tasks.semantic.module import Segmenter as Segmenter
    from lightning_plants.training.callbacks.averaging import WeightEMA as WeightEMA
    from lightning_plants.training.fast_path.callback import FastPath as FastPath
    from lightning_plants.training.module import PlantModule as PlantModule

__version__ = "0.2.0"

# Each module's public names. They load on first use, so that `--help` needs no torch.
_MODULES = {
    "cascade.deficit": "deficit",
    "cascade.stages": "Cascade",
    "core.errors": "UserError",
    "core.losses": "Ratio",
    "core.protocols": "Backbone Head Neck",
    "core.registry": "register_augmentation register_backbone register_dataset register_head "
    "register_neck register_task",
    "core.structures": "Batch BatchHead Detections Features FeatureSpec Targets",
    "core.task": "Score Task",
    "datamodules.module": "PlantData",
    "datamodules.named_sets": "NamedData",
    "datamodules.reading": "read_dataset",
    "evaluation.metric": "PerImageMetric",
    "evaluation.scores": "Scores",
    "inference.predictor": "load",
    "inference.result_list": "Results",
    "inference.results": "Result",
    "models.file": "save_model",
    "models.model": "create_backbone",
    "runs.audit": "audit available",
    "runs.compare": "compare",
    "runs.crossval": "crossval",
    "runs.explain": "explain",
    "runs.export": "export",
    "runs.fit": "fit",
    "runs.predict": "predict",
    "runs.profile": "profile",
    "runs.run": "Run",
    "runs.score": "test validate",
    "runs.serve": "serve",
    "runs.sweep": "sweep",
    "tasks.classify.module": "Classifier",
    "tasks.detect.module": "Detector",
    "tasks.pretrain.module": "MaskedAutoencoder",
    "tasks.regress.module": "Regressor",
    "tasks.semantic.module": "Segmenter",
    "training.callbacks.averaging": "WeightEMA",
    "training.fast_path.callback": "FastPath",
    "training.module": "PlantModule",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
