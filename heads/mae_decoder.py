"""The masked autoencoder's decoder (He et al., 2022).

Shape letters: B images, P patches of an image, V visible and H hidden ones among them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_plants.core.errors import require
from lightning_plants.core.ops.layers import TransformerBlock
from lightning_plants.core.ops.positions import patch_positions, sincos_positions
from lightning_plants.core.registry import DECODERS
from lightning_plants.core.structures import FeatureSpec

_NORM_EPS = 1e-12


@DECODERS.register("mae")
class MaeDecoder(nn.Module):
    """Reconstructs the hidden patches from the visible ones' tokens.

    Args:
        feature_specs: One entry, with the encoder's width and patch size.
        width: Of the decoder's tokens.
        depth: How many blocks it has.
        num_heads: Attention heads in a block.
        mask_ratio: The share of the patches that is hidden.
        normalise_patches: Whether each patch is scaled to mean 0 and variance 1 as a target.
    """

    task = "pretrain"
    strides: Sequence[int] = ()
    static = True

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        width: int = 512,
        depth: int = 8,
        num_heads: int = 16,
        mask_ratio: float = 0.75,
        normalise_patches: bool = False,
    ) -> None:
        super().__init__()
        require(
            min(width, depth, num_heads) > 0 and width % 4 == 0 and width % num_heads == 0,
            f"The decoder's width ({width}) must be a multiple of 4 and of its heads "
            f"({num_heads}), and its depth ({depth}) at least 1. Change --model.head_options.",
        )
        require(0 < mask_ratio < 1, f"mask_ratio is {mask_ratio}. Give more than 0, under 1.")
        encoder_width, self.patch_size = feature_specs[-1]
        self.mask_ratio, self.normalise_patches = mask_ratio, normalise_patches
        self.embed = nn.Linear(encoder_width, width)
        self.mask_token = nn.Parameter(torch.randn(1, 1, width) * 0.02)
        self.positions = nn.Parameter(sincos_positions(width), requires_grad=False)
        self.blocks = nn.ModuleList(
            TransformerBlock(width, num_heads, _NORM_EPS) for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width, _NORM_EPS)
        self.paint = nn.Linear(width, 3 * self.patch_size**2)

    def forward(self, tokens: Tensor, order: Tensor, grid: Sequence[int]) -> Tensor:
        """(B, H, pixels) from the class token and the visible ones, (B, 1 + V, C).

        `order` (B, P) lists the patches, visible ones first. Attention is blind to order, so the
        tokens stay shuffled and their positions are shuffled to match.
        """
        embedded, positions = self.embed(tokens), patch_positions(self.positions, grid)[order]
        count = embedded.shape[1]
        class_token = embedded[:, :1] + self.positions[:, :1]
        visible = embedded[:, 1:] + positions[:, : count - 1]
        tokens = torch.cat([class_token, visible, self.mask_token + positions[:, count - 1 :]], 1)
        for block in self.blocks:
            tokens = block(tokens)
        return self.paint(self.norm(tokens[:, count:]))
