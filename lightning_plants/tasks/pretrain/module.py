"""Pretraining without labels."""

from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from lightning_plants.core.errors import require
from lightning_plants.core.registry import DECODERS
from lightning_plants.core.run_folder import PANEL
from lightning_plants.core.system.files import atomic
from lightning_plants.evaluation.scoring import Evaluation
from lightning_plants.tasks.pretrain import Pretrain
from lightning_plants.tasks.pretrain.panel import draw_panel
from lightning_plants.training.module import PlantModule


class MaskedAutoencoder(PlantModule):
    """Teaches a ViT to paint the hidden patches of photos. Its head is the decoder.

    Args:
        log_photos: Whether W&B gets the panel of reconstructions, which shows your photos.
    """

    task_class = Pretrain
    default_head = "mae"
    heads = DECODERS

    def __init__(
        self, backbone: str | None = None, *, log_photos: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(backbone, **kwargs)
        require(self.frozen_share < 1, "A frozen encoder learns nothing. Leave out --model.freeze.")
        self.log_photos = log_photos

    def write_preview(self, folder: Path, evaluation: Evaluation) -> None:
        """Save the panel of reconstructions and, if photos may leave the machine, log it to W&B."""
        panel = draw_panel(evaluation)
        with atomic(folder / PANEL) as partial:
            panel.save(partial, "PNG", compress_level=1)
        is_synthetic = self.data is not None and self.data.root is None
        for logger in self.loggers:
            if isinstance(logger, WandbLogger) and (self.log_photos or is_synthetic):
                logger.log_image("val/reconstructions", [panel], self.global_step)
