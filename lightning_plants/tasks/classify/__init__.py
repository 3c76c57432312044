"""Naming the class of a whole image."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.labels import IMAGE_CLASS
from lightning_plants.core.registry import register_task
from lightning_plants.core.samples import Dataset, Sample
from lightning_plants.core.task import PRECISION_RECALL, Score, Task

if TYPE_CHECKING:
    from torch import Tensor

    from lightning_plants.core.preprocessing import Preprocessing
    from lightning_plants.core.structures import Batch
    from lightning_plants.core.task import ReportSections, TargetMaker

TOPS = (1, 3, 5)


@register_task("classify")
class Classify(Task):
    """A probability for each class."""

    labels = IMAGE_CLASS
    metric = f"{__name__}.metric:ClassMetric"
    result = f"{__name__}.result:ClassPrediction"
    scores = {f"acc{top}": Score(f"top-{top}") for top in TOPS} | PRECISION_RECALL
    monitor = "acc1"
    poor_below = ("f1", 0.55)
    headline = ("acc1", "f1", "untouched_acc1")
    class_scores = ("f1", "precision", "recall")
    method = "Precision, recall and F1 are macro averages, over the classes that the split holds."
    output_names = ("chances",)

    def is_telling(self, score: str, class_names: Sequence[str]) -> bool:
        """Top-k is 1 by necessity among k classes or fewer."""
        return not score.startswith("acc") or int(score[3:]) < len(class_names)

    def target_maker(
        self, samples: Sequence[Sample], preprocessing: Preprocessing, num_classes: int
    ) -> TargetMaker:
        def one_hot(batch: Sequence[Sample]) -> dict[str, np.ndarray]:
            labels = np.array([sample.label for sample in batch])
            return {"classes": (labels[:, None] == np.arange(num_classes)).astype(np.float32)}

        return one_hot

    def check_labels(self, dataset: Dataset) -> None:
        trained, val, test = (
            {label for sample in dataset.subset(split) for label in sample.classes}
            for split in ("train", "val", "test")
        )
        missing = [dataset.class_names[label] for label in sorted((val | test) - trained)]
        require(
            not missing,
            "These classes have validation or test images but none to train on: "
            f"{comma_list(missing)}. Move some into training, or mend their names; "
            "`lightning audit` shows the counts.",
        )
        require(
            len(trained) > 1,
            f"{dataset.root} has only one class to train on. A classifier needs two or more.",
        )

    def metric_inputs(
        self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing
    ) -> tuple[Any, ...]:
        """(B, K) probabilities and (B,) labels."""
        assert batch.targets.classes is not None
        return self.restore(outputs, batch, preprocessing), batch.targets.classes.argmax(1)

    def saliency_target(self, output: Any, label: int | None) -> Tensor:
        log_probs = output.clamp(min=1e-30).log()
        return log_probs[log_probs.argmax() if label is None else label] - log_probs.mean()

    def report_sections(self) -> ReportSections:
        from lightning_plants.reports.score_section import by_class
        from lightning_plants.tasks.classify.report import errors

        return {"Classes": [by_class], "Errors": [errors]}
