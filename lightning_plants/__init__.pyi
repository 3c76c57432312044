# The public names. Editors and type checkers read this file, and so does `__init__.py`.

from .cascade.deficit import deficit as deficit
from .cascade.stages import Cascade as Cascade
from .core.errors import UserError as UserError
from .core.losses import Ratio as Ratio
from .core.protocols import Backbone as Backbone, Head as Head, Neck as Neck
from .core.registry import (
    register_augmentation as register_augmentation,
    register_backbone as register_backbone,
    register_dataset as register_dataset,
    register_head as register_head,
    register_neck as register_neck,
    register_task as register_task,
)
from .core.structures import (
    Batch as Batch,
    BatchHead as BatchHead,
    Detections as Detections,
    Features as Features,
    FeatureSpec as FeatureSpec,
    Targets as Targets,
)
from .core.task import Score as Score, Task as Task
from .core.version import __version__ as __version__
from .datamodules.module import PlantData as PlantData
from .datamodules.named_sets import NamedData as NamedData
from .datamodules.reading import read_dataset as read_dataset
from .evaluation.metric import PerImageMetric as PerImageMetric
from .evaluation.scores import Scores as Scores
from .inference.predictor import load as load
from .inference.result_list import Results as Results
from .inference.results import Result as Result
from .models.file import save_model as save_model
from .models.model import create_backbone as create_backbone
from .runs.audit import audit as audit, available as available
from .runs.compare import compare as compare
from .runs.crossval import crossval as crossval
from .runs.doctor import doctor as doctor
from .runs.explain import explain as explain
from .runs.export import export as export
from .runs.fit import fit as fit
from .runs.measure import marker as marker, measure as measure
from .runs.predict import predict as predict
from .runs.profile import profile as profile
from .runs.run import Run as Run
from .runs.score import test as test, validate as validate
from .runs.serve import serve as serve
from .runs.sweep import sweep as sweep
from .tasks.classify.module import Classifier as Classifier
from .tasks.detect.module import Detector as Detector
from .tasks.pretrain.module import MaskedAutoencoder as MaskedAutoencoder
from .tasks.regress.module import Regressor as Regressor
from .tasks.semantic.module import Segmenter as Segmenter
from .training.callbacks.averaging import WeightEMA as WeightEMA
from .training.fast_path.callback import FastPath as FastPath
from .training.module import PlantModule as PlantModule

__all__: list[str]
