"""Counting objects, from a point on each."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from lightning_plants.core.labels import POINTS
from lightning_plants.core.registry import register_task
from lightning_plants.core.task import Score
from lightning_plants.tasks.detect import AT_THRESHOLD, Detect

if TYPE_CHECKING:
    from lightning_plants.core.preprocessing import Preprocessing
    from lightning_plants.core.structures import Batch
    from lightning_plants.core.task import ReportSections


@register_task("count")
class Count(Detect):
    """A point, a class and a score for each object."""

    labels = POINTS
    metric = f"{__name__}.metric:PointMetric"
    result = f"{__name__}.result:PointPrediction"
    scores: ClassVar[Mapping[str, Score]] = AT_THRESHOLD
    monitor = "f1"
    poor_below = ("f1", 0.4)
    headline = ("f1", "count_mae", "untouched_f1")
    class_scores = ("f1",)
    method = (
        "Found and labelled points of one class are matched one to one within the match radius. "
        "Precision, recall and F1 are macro averages; they and the counts use the score threshold."
    )
    formats: ClassVar[tuple[str, ...]] = ()

    def restore(self, outputs: Sequence[Any], batch: Batch, preprocessing: Preprocessing) -> Any:
        sizes = (sample.size for sample in batch.samples)
        return list(map(preprocessing.restore_points, outputs, sizes))

    def report_sections(self) -> ReportSections:
        from lightning_plants.reports.score_section import by_class
        from lightning_plants.tasks.count.report import errors
        from lightning_plants.tasks.detect.score_report import counting

        return {"Classes": [by_class], "Counting": [counting], "Errors": [errors]}
