"""What a report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lightning_plants.core.samples import Dataset
from lightning_plants.core.task import Task
from lightning_plants.datamodules.augment.pipeline import Augment
from lightning_plants.evaluation.scoring import Evaluation
from lightning_plants.reports.curves import Rows

SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}


@dataclass(frozen=True)
class Training:
    rows: Rows
    best_epoch: int  # 0 for a probe that no epoch bettered
    hardware: str
    precision: str  # as Lightning calls it
    weights: str  # where they came from
    is_pretrained: bool
    frozen_share: float  # of the backbone's parameters
    augment: Augment  # that the kept model was trained with


@dataclass(frozen=True)
class Subject:
    name: str
    dataset: Dataset
    evaluations: Mapping[str, Evaluation]  # by split
    is_synthetic: bool = False
    config: Mapping[str, Any] = field(default_factory=dict)  # the run's, where it is known
    area_limits: Sequence[float] | None = None
    training: Training | None = None  # none where a saved model is scored anew

    @property
    def scored(self) -> Evaluation:
        """The evaluation that the figures show: the test split's, if there is one."""
        return list(self.evaluations.values())[-1]

    @property
    def inspected(self) -> Evaluation:
        """The one whose images are shown: validation's, so that the test images stay unseen."""
        return next(iter(self.evaluations.values()))

    @property
    def model(self) -> Any:
        return self.scored.model

    @property
    def task(self) -> Task:
        return self.scored.task

    def split_of(self, evaluation: Evaluation) -> str:
        return next(
            SPLIT_NAMES[split] for split, known in self.evaluations.items() if known is evaluation
        )
