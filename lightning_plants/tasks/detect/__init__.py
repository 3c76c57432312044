"""Finding objects: with boxes, and with a mask for each."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lightning_plants.core.errors import require
from lightning_plants.core.labels import BOXES, OUTLINES
from lightning_plants.core.points import extents
from lightning_plants.core.registry import register_task
from lightning_plants.core.samples import Dataset, Sample
from lightning_plants.core.task import PRECISION_RECALL, Score, Task

if TYPE_CHECKING:
    from torch import Tensor

    from lightning_plants.core.preprocessing import Preprocessing
    from lightning_plants.core.structures import Batch
    from lightning_plants.core.task import ReportSections, TargetMaker
    from lightning_plants.evaluation.scoring import Evaluation
    from lightning_plants.models.model import Model

_BOX_AP = {"map": Score("AP"), "map50": Score("AP50"), "map75": Score("AP75")}
_MASK_AP = {f"mask_{name}": Score(f"mask {score.title}") for name, score in _BOX_AP.items()}
AT_THRESHOLD = PRECISION_RECALL | {"count_mae": Score("count MAE", "error")}


@register_task("detect")
class Detect(Task):
    """A box, a class and a score for each object."""

    labels = BOXES
    metric = f"{__name__}.metric:BoxMetric"
    result = f"{__name__}.result:Prediction"
    scores: ClassVar[Mapping[str, Score]] = _BOX_AP | AT_THRESHOLD
    monitor = "map"
    poor_below = ("map50", 0.4)
    headline: ClassVar[tuple[str, ...]] = ("map", "map50", "untouched_map", "untouched_map50")
    class_scores: ClassVar[tuple[str, ...]] = ("map50", "map")
    method = (
        "AP is COCO's average precision, in each photo's own pixels and with no cap on objects. "
        "Precision, recall and F1 are macro averages at IoU 0.5; they and the counts use the "
        "score threshold."
    )
    output_names: ClassVar[tuple[str, ...]] = ("images", "boxes", "scores", "labels")
    formats: ClassVar[tuple[str, ...]] = ("coco", "yolo", "voc", "labelme")
    is_measured = True

    def check_labels(self, dataset: Dataset) -> None:
        for split in ("train", "val"):
            require(
                any(len(sample.labels) for sample in dataset.subset(split)),
                f"The {split} split of {dataset.root} has no labelled objects. Label more images, "
                "or split them another way: `lightning audit` shows the groups, and "
                "--data.group_by none ignores those in the names.",
            )

    def fit_to_labels(self, model: Model, samples: Sequence[Sample]) -> None:
        from lightning_plants.core.protocols import FitsToBoxes

        if isinstance(model.head, FitsToBoxes):
            scales = [model.preprocessing.scale(sample.size)[:2] for sample in samples]
            of_each = np.repeat(scales, [len(sample.boxes) for sample in samples], 0)
            model.head.fit_to_boxes(extents(samples) * of_each)

    def restore(self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing) -> Any:
        return list(map(preprocessing.restore, outputs, (s.size for s in batch.samples)))

    def metric_inputs(
        self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing
    ) -> tuple[Any, ...]:
        """Dicts of boxes on the model's input, as torchmetrics' detection metrics take them."""
        boxes, labels, valid = batch.targets.boxes, batch.targets.labels, batch.targets.valid
        preds = [{"boxes": d.boxes, "scores": d.scores, "labels": d.labels} for d in outputs]
        return preds, [
            {"boxes": boxes[i, keep], "labels": labels[i, keep]} for i, keep in enumerate(valid)
        ]

    def held_out_result(self, evaluation: Evaluation, place: int) -> Any:
        model, found, size = (
            evaluation.model,
            evaluation.results[place],
            evaluation.samples[place].size,
        )
        kept = found[found.scores >= evaluation.metric.threshold]
        kind: Any = self.result_class()
        return kind.of(kept, model.class_names, size=size)

    def saliency_target(self, output: Any, label: int | None) -> Tensor:
        return (output.scores if label is None else output.scores[output.labels == label]).sum()

    def report_sections(self) -> ReportSections:
        from lightning_plants.reports.score_section import by_class
        from lightning_plants.tasks.detect import error_report, score_report

        return {
            "Classes": [by_class, score_report.precision_and_size],
            "Counting": [score_report.counting],
            "Errors": [error_report.errors],
        }


@register_task("segment")
class Segment(Detect):
    """A mask for each object, as well as its box."""

    labels = OUTLINES
    metric = f"{__name__}.metric:MaskMetric"
    result = f"{__name__}.result:MaskPrediction"
    scores = _BOX_AP | _MASK_AP | AT_THRESHOLD
    monitor = "mask_map"
    headline = ("map", "map50", "mask_map", "mask_map50", "untouched_mask_map")
    class_scores = ("map50", "map", "mask_map")
    output_names = (*Detect.output_names, "masks")
    formats = (*Detect.formats, "masks")

    def target_maker(
        self, samples: Sequence[Sample], preprocessing: Preprocessing, num_classes: int
    ) -> TargetMaker:
        from lightning_plants.datamodules.loading.truth_maps import TruthMaps

        maps = TruthMaps(samples, preprocessing, instances=True)
        return lambda batch: {"instances": maps(batch)}

    def report_sections(self) -> ReportSections:
        from lightning_plants.reports.agreement import measurements

        return super().report_sections() | {"Measurements": [measurements]}
