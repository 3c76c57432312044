"""Naming the class of every pixel."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lightning_plants.core.labels import PIXEL_CLASSES
from lightning_plants.core.registry import register_task
from lightning_plants.core.samples import Sample
from lightning_plants.core.task import Score, Task

if TYPE_CHECKING:
    from torch import Tensor

    from lightning_plants.core.preprocessing import Preprocessing
    from lightning_plants.core.structures import Batch
    from lightning_plants.core.task import ReportSections, TargetMaker
    from lightning_plants.evaluation.scoring import Evaluation

_SCORES = {
    "miou": Score("mIoU"),
    "dice": Score("Dice"),
    "foreground_dice": Score("foreground Dice"),
}


@register_task("semantic")
class Semantic(Task):
    """A probability for each class at each pixel."""

    labels = PIXEL_CLASSES
    metric = f"{__name__}.metric:PixelMetric"
    result = f"{__name__}.result:PixelPrediction"
    scores = _SCORES
    monitor = "miou"
    poor_below = ("foreground_dice", 0.4)
    headline = ("miou", "foreground_dice", "untouched_miou")
    class_scores = ("miou",)
    method = (
        "IoU and Dice count each photo's own pixels. Their means include the background, and that "
        "of foreground Dice leaves it out."
    )
    output_names = ("chances",)
    formats = default_formats = ("masks",)
    is_measured = True

    def target_maker(
        self, samples: Sequence[Sample], preprocessing: Preprocessing, num_classes: int
    ) -> TargetMaker:
        from lightning_plants.datamodules.loading.truth_maps import TruthMaps

        maps = TruthMaps(samples, preprocessing, instances=False)
        return lambda batch: {"semantic": maps(batch)}

    def restore(self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing) -> Any:
        """(B, K, H, W) probabilities; a list of (K, H, W) ones where the images' sizes differ."""
        import torch
        from torch.nn import functional as F

        restored = []
        for probs, sample in zip(outputs, batch.samples, strict=True):
            width, height = preprocessing.fitted(sample.size)
            photo = probs[None, :, :height, :width]
            restored.append(F.interpolate(photo, sample.size[::-1], mode="bilinear")[0])
        return torch.stack(restored) if len({s.size for s in batch.samples}) == 1 else restored

    def metric_inputs(
        self, outputs: list[Any], batch: Batch, preprocessing: Preprocessing
    ) -> tuple[Any, ...]:
        """(B, K, H, W) probabilities and (B, H, W) labels on the model's input; 255 is ignored."""
        assert batch.targets.semantic is not None
        return super().restore(outputs, batch, preprocessing), batch.targets.semantic.long()

    def held_out_result(self, evaluation: Evaluation, place: int) -> Any:
        from lightning_plants.core.system.hardware import device_of
        from lightning_plants.inference.frames import Frame
        from lightning_plants.inference.predictor import Predictor

        model, frame = evaluation.model, Frame.of(evaluation.samples[place])
        return Predictor(model, device_of(model)).predict(frame, threads=1)[0]

    def saliency_target(self, output: Any, label: int | None) -> Tensor:
        best, labels = output.max(0)
        return (best * (labels > 0 if label is None else labels == label)).sum()

    def report_sections(self) -> ReportSections:
        from lightning_plants.reports.agreement import measurements
        from lightning_plants.reports.score_section import by_class
        from lightning_plants.tasks.semantic.report import errors

        return {"Classes": [by_class], "Errors": [errors], "Measurements": [measurements]}
