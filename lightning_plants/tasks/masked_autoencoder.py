"""Pretraining without labels."""

from typing import Any

from lightning_plants.core.errors import require
from lightning_plants.models.autoencoder import Autoencoder
from lightning_plants.tasks.base import Task


class MaskedAutoencoder(Task):
    """Teaches a ViT to paint the hidden patches of photos. Its head is the decoder.

    Args:
        log_photos: Whether W&B gets the panel of reconstructions, which shows your photos.
    """

    kinds = ("pretrain",)
    default_head = "mae"
    model_class = Autoencoder

    def __init__(
        self, backbone: str | None = None, *, log_photos: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(backbone, **kwargs)
        require(self.frozen_share < 1, "A frozen encoder learns nothing. Leave out --model.freeze.")
        self.log_photos = log_photos
