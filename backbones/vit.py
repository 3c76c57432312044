"""The ViT encoder of the masked autoencoder (He et al., 2022; Li et al., 2024)."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.backbones.mae_weights import find_weights, load_encoder
from lightning_plants.core.errors import require
from lightning_plants.core.ops.layers import TransformerBlock
from lightning_plants.core.ops.positions import patch_positions, sincos_positions
from lightning_plants.core.registry import register_backbone
from lightning_plants.core.structures import Features, FeatureSpec

NORM_EPS = 1e-12  # as in the published weights' config


class VisionTransformer(nn.Module):
    """One map at the patch's stride, and the class token, from an image of any shape."""

    weights_folder: Path | None = None  # where its weights came from; a decoder loads from it too

    def __init__(self, width: int, depth: int, num_heads: int, patch_size: int = 16) -> None:
        super().__init__()
        require(
            min(width, depth, num_heads) > 0 and width % 4 == 0 and width % num_heads == 0,
            f"A ViT's width ({width}) must be a multiple of 4 and of its heads ({num_heads}), "
            f"and its depth ({depth}) at least 1. Change --model.backbone_options.",
        )
        require(patch_size in (4, 8, 16, 32), f"patch_size is {patch_size}. Use 4, 8, 16 or 32.")
        self.feature_specs = (FeatureSpec(width, patch_size),)
        self.size_multiple = patch_size
        self.embed = nn.Conv2d(3, width, patch_size, patch_size)
        self.class_token = nn.Parameter(torch.randn(1, 1, width) * 0.02)
        self.positions = nn.Parameter(sincos_positions(width), requires_grad=False)
        self.blocks = nn.ModuleList(
            TransformerBlock(width, num_heads, NORM_EPS) for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width, NORM_EPS)

    def layers(self) -> list[list[nn.Parameter]]:
        """Parameters by depth, first to last, for layer-wise learning rates."""
        stem = [*self.embed.parameters(), self.class_token]
        blocks = [list(block.parameters()) for block in self.blocks]
        blocks[-1] += self.norm.parameters()
        return [stem, *blocks]

    def forward(self, images: Tensor) -> Features:
        patches = self.embed(images)
        grid = patches.shape[2:]
        tokens = self._encode(patches.flatten(2).mT + patch_positions(self.positions, grid))
        token_map = tokens[:, 1:].unflatten(1, grid).contiguous().permute(0, 3, 1, 2)
        return Features((token_map,), tokens[:, 0], (images.shape[2], images.shape[3]))

    def encode_visible(self, images: Tensor, visible: Tensor) -> Tensor:
        """(B, 1 + V, C): the class token, then the patches at the (B, V) places in `visible`."""
        size = self.size_multiple
        cells = images.unflatten(2, (-1, size)).unflatten(4, (-1, size)).permute(0, 2, 4, 1, 3, 5)
        rows, columns = cells.shape[1:3]
        image = torch.arange(len(images), device=images.device)[:, None]
        patches = cells[image, visible // columns, visible % columns].flatten(2)
        tokens = F.linear(patches, self.embed.weight.flatten(1), self.embed.bias)
        return self._encode(tokens + patch_positions(self.positions, (rows, columns))[visible])

    def _encode(self, patches: Tensor) -> Tensor:
        class_token = (self.class_token + self.positions[:, :1]).expand(patches.shape[0], -1, -1)
        tokens = torch.cat([class_token, patches], 1)
        for block in self.blocks:
            tokens = block(tokens)
        return self.norm(tokens)


def _variant(
    name: str, hub_id: str | None, width: int, depth: int, num_heads: int
) -> Callable[..., VisionTransformer]:
    def create(
        pretrained: bool | str = False,
        width: int = width,
        depth: int = depth,
        num_heads: int = num_heads,
        patch_size: int = 16,
    ) -> VisionTransformer:
        weights = find_weights(name, hub_id, pretrained) if pretrained else None
        encoder = VisionTransformer(width, depth, num_heads, patch_size)
        if weights:
            load_encoder(encoder, weights)
            encoder.weights_folder = weights
        return encoder

    return register_backbone(name)(create)


vit_tiny_mae = _variant("vit_tiny_mae", None, 192, 12, 3)
vit_base_mae = _variant("vit_base_mae", "facebook/vit-mae-base", 768, 12, 12)
vit_large_mae = _variant("vit_large_mae", "facebook/vit-mae-large", 1024, 24, 16)
