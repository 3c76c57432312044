"""Predicting a number for each photo, such as its severity, biomass or chlorophyll."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lightning_plants.core.errors import require
from lightning_plants.core.labels import IMAGE_VALUE
from lightning_plants.core.registry import register_task
from lightning_plants.core.samples import Dataset, Sample
from lightning_plants.core.task import Score, Task

if TYPE_CHECKING:
    from lightning_plants.core.preprocessing import Preprocessing
    from lightning_plants.core.structures import Batch
    from lightning_plants.core.task import ReportSections, TargetMaker
    from lightning_plants.models.model import Model

_SCORES = {"mae": Score("MAE", "error"), "rmse": Score("RMSE", "error"), "r2": Score("R²", "fit")}


def values_of(samples: Sequence[Sample]) -> np.ndarray:
    """The (N,) numbers of the samples."""
    return np.array([sample.value for sample in samples], np.float64)


@register_task("regress")
class Regress(Task):
    """One number for each photo. The model's one class name is the title of its column."""

    labels = IMAGE_VALUE
    metric = f"{__name__}.metric:ValueMetric"
    result = f"{__name__}.result:ValuePrediction"
    scores = _SCORES
    monitor = "mae"
    poor_below = ("r2", 0.3)
    headline = ("mae", "r2", "untouched_mae")
    method = (
        "MAE and RMSE are in the column's own units. R² is about the line of equality, so a bias "
        "lowers it."
    )
    output_names = ("values",)

    def target_maker(
        self, samples: Sequence[Sample], preprocessing: Preprocessing, num_classes: int
    ) -> TargetMaker:
        return lambda batch: {"values": values_of(batch).astype(np.float32)[:, None]}

    def check_labels(self, dataset: Dataset) -> None:
        require(
            np.ptp(values_of(dataset.subset("train"))) > 0,
            f"Every training photo of {dataset.root} has the same '{dataset.class_names[0]}', so "
            "there is nothing to learn. Name another column with --data.class_column.",
        )

    def fit_to_labels(self, model: Model, samples: Sequence[Sample]) -> None:
        from lightning_plants.core.protocols import FitsToValues

        if isinstance(model.head, FitsToValues):
            model.head.fit_to_values(values_of(samples))

    def restore(self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing) -> Any:
        """(B,) numbers."""
        return super().restore(outputs, batch, preprocessing)[:, 0]

    def metric_inputs(
        self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing
    ) -> tuple[Any, ...]:
        """(B,) predicted and true numbers."""
        assert batch.targets.values is not None
        return self.restore(outputs, batch, preprocessing), batch.targets.values[:, 0]

    def report_sections(self) -> ReportSections:
        from lightning_plants.tasks.regress import report

        return {"Agreement": [report.agreement], "Errors": [report.errors]}
