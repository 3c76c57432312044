"""The ViT encoder of the masked autoencoder (He et al., 2022; Li et al., 2024)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.backbones.mae_weights import find_weights, load_encoder
from lightning_plants.core.errors import require
from lightning_plants.core.layers import TransformerBlock
from lightning_plants.core.registry import register_backbone
from lightning_plants.core.structures import Features, FeatureSpec

TABLE_SIDE = 14  # the position table is that of a 224 px image in 16 px patches
NORM_EPS = 1e-12  # as in the published weights' config


def sincos_positions(width: int, side: int) -> Tensor:
    """(1, 1 + side², width) fixed positions, with a row of zeros for the class token."""
    frequencies = 10000 ** -(torch.arange(width // 4) / (width // 4))
    rows, columns = torch.meshgrid(torch.arange(side), torch.arange(side), indexing="ij")
    x, y = (axis.reshape(-1, 1) * frequencies for axis in (columns, rows))
    return F.pad(torch.cat([x.sin(), x.cos(), y.sin(), y.cos()], 1), (0, 0, 1, 0))[None]


class VisionTransformer(nn.Module):
    """One map at the patch's stride, and the class token, from an image of any shape."""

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
        self.positions = nn.Parameter(sincos_positions(width, TABLE_SIDE), requires_grad=False)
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
        table = self.positions[:, 1:].unflatten(1, (TABLE_SIDE, TABLE_SIDE)).permute(0, 3, 1, 2)
        if grid != table.shape[2:]:
            table = F.interpolate(table, grid, mode="bicubic")
        first = (self.class_token + self.positions[:, :1]).expand(len(images), -1, -1)
        tokens = torch.cat([first, (patches + table).flatten(2).transpose(1, 2)], 1)
        for block in self.blocks:
            tokens = block(tokens)
        tokens = self.norm(tokens)
        token_map = tokens[:, 1:].unflatten(1, grid).contiguous().permute(0, 3, 1, 2)
        return Features((token_map,), tokens[:, 0], (images.shape[2], images.shape[3]))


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
            load_encoder(encoder, weights, depth, num_heads)
        return encoder

    return register_backbone(name)(create)


vit_tiny_mae = _variant("vit_tiny_mae", None, 192, 12, 3)
vit_base_mae = _variant("vit_base_mae", "facebook/vit-mae-base", 768, 12, 12)
vit_large_mae = _variant("vit_large_mae", "facebook/vit-mae-large", 1024, 24, 16)
