"""The masked autoencoder: an encoder that sees some patches, and a decoder that paints the rest.

Shape letters: B images, P patches of an image, H hidden ones among them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.backbones.mae_weights import load_decoder
from lightning_plants.core.errors import require
from lightning_plants.core.losses import LossTerms
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.protocols import EncodesVisible, HasWeightsFolder
from lightning_plants.core.registry import BACKBONES, DECODERS
from lightning_plants.core.structures import Targets
from lightning_plants.models.model import Architecture, Model


class Reconstruction(NamedTuple):
    errors: Tensor  # (B,) the mean squared error of each image's hidden patches
    hidden: Tensor  # (B, H) their places among the patches
    painted: Tensor  # (B, H, pixels) what the decoder makes of them, on the input's scale


class Autoencoder(Model):
    """A `Model` whose head is the decoder. Pretrained, it has the published decoder too."""

    heads = DECODERS

    def __init__(
        self,
        architecture: Architecture,
        class_names: Sequence[str],
        preprocessing: Preprocessing,
        pretrained: bool | str = False,
        threshold: float = 0.25,
    ) -> None:
        name = architecture.backbone
        cannot = (
            f"'{name}' cannot be a masked autoencoder, as it has no `encode_visible`. "
            "Use --model.backbone vit_tiny_mae, vit_base_mae or vit_large_mae."
        )
        BACKBONES.find(name)
        require("/" not in name, cannot)  # before any download
        super().__init__(architecture, (), preprocessing, pretrained, threshold)
        backbone = self.encoder.backbone
        require(isinstance(backbone, EncodesVisible), cannot)
        require(
            preprocessing.image_size >= (least := 2 * self.head.patch_size),
            f"Masking needs patches. Use --data.image_size {least} or more.",
        )
        if isinstance(backbone, HasWeightsFolder) and backbone.weights_folder:
            load_decoder(self.head, backbone.weights_folder)

    def reconstruct(self, images: Tensor, noise: Tensor | None = None) -> Reconstruction:
        """Hide the patches with the highest `noise` (B, P), or random ones, and paint them."""
        size = self.head.patch_size
        grid = images.shape[2] // size, images.shape[3] // size
        count = grid[0] * grid[1]
        if noise is None:
            noise = torch.rand(len(images), count, device=images.device)
        order = noise.argsort(1)
        visible = max(1, int(count * (1 - self.head.mask_ratio)))
        tokens = self.encoder.backbone.encode_visible(images, order[:, :visible])
        painted = self.head(tokens, order, grid).float()
        hidden = order[:, visible:]
        target = _patches(images, size).take_along_dim(hidden[..., None], 1)
        denormalised = painted
        if self.head.normalise_patches:
            variance, mean = torch.var_mean(target, -1, keepdim=True)
            deviation = (variance + 1e-6).sqrt()
            target, denormalised = (target - mean) / deviation, painted.detach() * deviation + mean
        errors = F.mse_loss(painted, target, reduction="none").mean((1, 2))
        return Reconstruction(errors, hidden, denormalised)

    def pasted(self, images: Tensor, hidden: Tensor, content: Tensor) -> Tensor:
        """The images with `content` (B, H, pixels) in place of their hidden patches."""
        size, (count, _, height, width) = self.head.patch_size, images.shape
        patches = _patches(images, size).scatter(1, hidden[..., None].expand_as(content), content)
        cells = patches.view(count, height // size, width // size, size, size, 3)
        return cells.permute(0, 5, 1, 3, 2, 4).reshape(images.shape)

    def loss_terms(self, images: Tensor, targets: Targets | None = None) -> LossTerms:
        return {"pixels": self.reconstruct(images).errors.mean()}

    def predict(self, images: Tensor, threshold: float = 0.001) -> list[Any]:
        """Each image with random patches hidden and painted again, on the input's scale."""
        _, hidden, painted = self.reconstruct(images)
        return list(self.pasted(images, hidden, painted))


def _patches(images: Tensor, size: int) -> Tensor:
    """(B, P, pixels), each patch row by row with its colours last, as the published decoder has."""
    cells = images.unflatten(2, (-1, size)).unflatten(4, (-1, size))
    return cells.permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)
