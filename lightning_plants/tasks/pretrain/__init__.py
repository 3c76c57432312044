"""Pretraining without labels, as a masked autoencoder."""

from typing import TYPE_CHECKING, Any

from lightning_plants.core.errors import UserError
from lightning_plants.core.labels import NO_LABELS
from lightning_plants.core.messages import by_caller
from lightning_plants.core.registry import register_task
from lightning_plants.core.task import LOSS, Task

if TYPE_CHECKING:
    from lightning_plants.core.task import ReportSections

_SCORES = {"loss": LOSS}


@register_task("pretrain")
class Pretrain(Task):
    """Painting the hidden patches of a photo."""

    labels = NO_LABELS
    metric = f"{__name__}.metric:ReconstructionMetric"
    scores = _SCORES
    monitor = "loss"
    headline = ("loss",)
    method = "The loss is the mean squared error of the hidden patches, under fixed masks."

    def model_class(self) -> Any:
        from lightning_plants.models.autoencoder import Autoencoder

        return Autoencoder

    def result_class(self) -> Any:
        probe = by_caller(
            "`lightning fit -c mae_probe --model.weights` and its run folder",
            '`lp.fit("mae_probe", root, model={"weights": run})`',
        )
        raise UserError(
            f"This is a pretrained encoder, and knows no classes. Train on it first, with {probe}."
        )

    def report_sections(self) -> ReportSections:
        from lightning_plants.tasks.pretrain.panel import reconstructions

        return {"Reconstructions": [reconstructions]}
