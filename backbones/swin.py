"""timm's Swin-T, and the Res-Swin of the water-deficit cascade (Deng et al., 2024)."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from lightning_plants.backbones.published import load_matching, resize_bias_table, timm_weights
from lightning_plants.backbones.stages import kept_strides
from lightning_plants.core.errors import require
from lightning_plants.core.registry import register_backbone
from lightning_plants.core.structures import Features, FeatureSpec

_STRIDES = (4, 8, 16, 32)
_HEAD_WIDTH = 32


class Swin(nn.Module):
    """Maps at strides 4 to 32, from an image of any size: windows are padded to fit.

    With `residual`, each pair of blocks after the first stage has a shortcut of its own.
    """

    size_multiple = 4

    def __init__(
        self,
        width: int,
        depths: Sequence[int],
        window: int,
        residual: bool,
        drop_path_rate: float,
        strides: Sequence[int] | None,
        feeds_neck: bool,
    ) -> None:
        super().__init__()
        from timm.models.swin_transformer import SwinTransformer

        heads = [max(1, width // _HEAD_WIDTH) << level for level in range(4)]
        require(
            len(depths) == 4 and min(*depths, window - 1, width) > 0 and width % heads[0] == 0,
            f"A Swin takes a width ({width}) that is under 64 or a multiple of 32, four depths "
            f"({depths}) and a window ({window}) of 2 or more. Change --model.backbone_options.",
        )
        # At this size no window is cut down, and the last stage is unshifted, as when pretrained.
        swin: Any = SwinTransformer(
            img_size=_STRIDES[-1] * window,
            num_classes=0,
            embed_dim=width,
            depths=tuple(depths),
            num_heads=tuple(heads),
            window_size=window,
            strict_img_size=False,
            drop_path_rate=drop_path_rate,
        )
        self.strides, self.window, self.residual = kept_strides(_STRIDES, strides), window, residual
        self.feature_specs = tuple(FeatureSpec(width * s // 4, s) for s in self.strides)
        self.patch_embed = swin.patch_embed
        self.stages = swin.layers[: _STRIDES.index(self.strides[-1]) + 1]
        # The last map is always normalised, and the others too if they feed a neck.
        normed = self.feature_specs if feeds_neck else self.feature_specs[-1:]
        self.norms = nn.ModuleDict({str(stride): nn.LayerNorm(c) for c, stride in normed})

    def layers(self) -> list[list[nn.Parameter]]:
        """Parameters by depth, first to last, for layer-wise learning rates."""
        return [list(part.parameters()) for part in (self.patch_embed, *self.stages)]

    def forward(self, images: Tensor) -> Features:
        cells, maps = self.patch_embed(images), []
        for stride, stage in zip(_STRIDES, self.stages, strict=False):
            cells, blocks = stage.downsample(cells), stage.blocks
            for start in range(0, len(blocks), 2):
                changed = blocks[start : start + 2](cells)
                cells = cells + changed if self.residual and stride > _STRIDES[0] else changed
            if stride in self.strides:
                normed = self.norms[str(stride)](cells) if str(stride) in self.norms else cells
                level = normed.permute(0, 3, 1, 2)
                maps.append(level.contiguous() if images.is_contiguous() else level)
        return Features.from_maps(maps, images)


def _load(backbone: Swin, name: str, pretrained: bool | str) -> None:
    """Load Swin-T's weights into the blocks that this backbone has, resizing the bias tables."""
    weights = {}
    published = timm_weights(name, "swin_tiny_patch4_window7_224.ms_in1k", pretrained)
    for key, tensor in published.items():
        is_table = key.endswith("relative_position_bias_table")
        new_key = (
            f"norms.32.{key[5:]}" if key.startswith("norm.") else key.replace("layers.", "stages.")
        )
        weights[new_key] = resize_bias_table(tensor, backbone.window) if is_table else tensor
    initial_norms = {f"norms.{key}": value for key, value in backbone.norms.state_dict().items()}
    load_matching(backbone, initial_norms | weights, name, whole=name == "swin_t")


def _variant(name: str, depths: Sequence[int], window: int, residual: bool) -> Callable[..., Swin]:
    def create(
        pretrained: bool | str = False,
        strides: Sequence[int] | None = None,
        feeds_neck: bool = False,
        width: int = 96,
        depths: Sequence[int] = depths,
        window: int = window,
        drop_path_rate: float = 0.1,
    ) -> Swin:
        backbone = Swin(width, depths, window, residual, drop_path_rate, strides, feeds_neck)
        if pretrained:
            _load(backbone, name, pretrained)
        return backbone

    return register_backbone(name)(create)


swin_t = _variant("swin_t", (2, 2, 6, 2), 7, residual=False)
res_swin = _variant("res_swin", (2, 4, 2, 2), 8, residual=True)
