"""The contract of a task. Looking one up imports neither torch nor Lightning."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from lightning_plants.core.labels import NO_LABELS, LabelKind
from lightning_plants.core.registry import TASKS
from lightning_plants.core.samples import Dataset, Sample

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from lightning_plants.core.preprocessing import Preprocessing
    from lightning_plants.core.structures import Batch
    from lightning_plants.evaluation.metric import PerImageMetric
    from lightning_plants.evaluation.scoring import Evaluation
    from lightning_plants.inference.results import Result
    from lightning_plants.models.model import Model
    from lightning_plants.reports.blocks import Block
    from lightning_plants.reports.subject import Subject

    TargetMaker = Callable[[Sequence[Sample]], dict[str, np.ndarray]]
    ReportSections = dict[str, list[Callable[[Subject], Iterable[Block]]]]


class Score(NamedTuple):
    """How a score is shown, compared and given an interval.

    A `share` runs from 0 to 1. An `error` is 0 at best, and has no upper bound. A `fit`, such as
    R², is 1 less an error.
    """

    title: str
    kind: Literal["share", "error", "fit"] = "share"

    @property
    def sign(self) -> int:
        """1 if more is better, and -1 if less is."""
        return -1 if self.kind == "error" else 1


LOSS = Score("loss", "error")
PRECISION_RECALL = {"precision": Score("precision"), "recall": Score("recall"), "f1": Score("F1")}


@dataclass(frozen=True)
class Task:
    """All that is particular to one kind of model: its labels, targets, scores and results.

    A subclass imports what needs torch inside its methods, so that `audit` and `--help` stay quick.

    Attributes:
        name: Its registered name, which its heads state and its model files hold.
        labels: What it reads of a folder.
        metric: The class that scores a head's predictions, or its `module:Name`.
        result: Likewise, what `predict` gives for a photo. It draws and tabulates itself.
        scores: Those that its metric gives, in the order in which they are shown.
        monitor: The score that chooses the saved epoch, by default.
        poor_below: A score, and the value under which a run is said to have learnt little.
        headline: The scores in each epoch's line.
        class_scores: The scores that are plotted by class, the main one first.
        method: How the scores are made, in a sentence for the report.
        output_names: The keys of its heads' `outputs`, which name the tensors of an export.
        formats: The label formats that its results can be saved in.
        default_formats: Those among them that are always written.
        is_measured: Whether `measure` takes its models, which are then saved with their errors.
    """

    name: str
    labels: ClassVar[LabelKind]
    metric: ClassVar[type | str]
    result: ClassVar[type | str]
    scores: ClassVar[Mapping[str, Score]]
    monitor: ClassVar[str]
    headline: ClassVar[tuple[str, ...]]
    poor_below: ClassVar[tuple[str, float] | None] = None
    class_scores: ClassVar[tuple[str, ...]] = ()
    method: ClassVar[str] = ""
    output_names: ClassVar[tuple[str, ...]] = ()
    formats: ClassVar[tuple[str, ...]] = ()
    default_formats: ClassVar[tuple[str, ...]] = ()
    is_measured: ClassVar[bool] = False

    def __str__(self) -> str:
        return self.name

    def titles(self, metrics: Collection[str]) -> dict[str, str]:
        """The titles of its scores that are among `metrics`, by name."""
        return {name: score.title for name, score in self.scores.items() if name in metrics}

    def is_telling(self, score: str, class_names: Sequence[str]) -> bool:
        """Whether a score is worth showing for a model of these classes."""
        return True

    def model_class(self) -> type[Model] | None:
        """The subclass of `Model` that joins its parts, if it needs one."""
        return None

    def metric_class(self) -> type[PerImageMetric[Any]]:
        return resolve_name(self.metric) if isinstance(self.metric, str) else self.metric

    def result_class(self) -> type[Result]:
        return resolve_name(self.result) if isinstance(self.result, str) else self.result

    def target_maker(
        self, samples: Sequence[Sample], preprocessing: Preprocessing, num_classes: int
    ) -> TargetMaker:
        """A function from a batch of these samples to its fields of `Targets`, beyond the boxes."""
        return lambda batch: {}

    def check_labels(self, dataset: Dataset) -> None:
        """Refuse a split data set that cannot be trained on."""

    def fit_to_labels(self, model: Model, samples: Sequence[Sample]) -> None:
        """Set what a new head takes from the training labels, such as its anchors."""

    def restore(self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing) -> Any:
        """A head's predictions in the images' own pixels, as a module's `forward` gives them."""
        import torch

        return torch.stack(outputs)

    def metric_inputs(
        self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing
    ) -> tuple[Any, ...]:
        """The predictions and targets that a user's own torchmetrics are updated with."""
        return outputs, batch.targets

    def held_out_result(self, evaluation: Evaluation, place: int) -> Any:
        """What `predict` gives for one of the scored photos, if the task is `is_measured`."""
        raise NotImplementedError

    def saliency_target(self, output: Any, label: int | None) -> Tensor:
        """The number that an activation map explains, from one image's prediction."""
        return output.sum()

    def report_sections(self) -> ReportSections:
        """Its own sections of the report, by title."""
        return {}


def task_named(name: str) -> Task:
    """The registered task of this name."""
    return TASKS.find(name)(name)


def labels_of(dataset: Dataset) -> LabelKind:
    """The kind of label that a data set was read for."""
    return task_named(dataset.task).labels if dataset.task else NO_LABELS


def tasks_reading(labels: LabelKind) -> list[str]:
    """The names of the tasks that read this kind of label, the shipped ones first."""
    return [name for name, task in TASKS.registered().items() if task(name).labels == labels]
