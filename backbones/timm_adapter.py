"""`timm/<name>`: any timm model that gives feature maps, held to the backbone contract."""

import math
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.backbones.published import resize_bias_table, timm_model
from lightning_plants.core.errors import UserError, did_you_mean, require
from lightning_plants.core.registry import register_backbone
from lightning_plants.core.structures import Features, FeatureSpec


@register_backbone("timm/")
class TimmBackbone(nn.Module):
    """A timm model with NCHW maps of exactly size / stride.

    Args:
        name: timm's name, with or without a weights tag.
        image_size: The size that models with position tables or windows are built for.
        strides: The levels to keep. A model that lacks one keeps its last map alone. With
            none, it is timm's classifier without its last layer, and `pooled` is what that reads.
        pretrained: Whether to load timm's weights, or a file or folder that holds them.
        drop_path_rate: Stochastic depth, for the models that have it.
        blocks: A ViT's blocks, whose outputs are normalised and joined into its one map.
    """

    feature_specs: tuple[FeatureSpec, ...]

    def __init__(
        self,
        name: str,
        image_size: int = 224,
        strides: Sequence[int] | None = None,
        pretrained: bool | str = False,
        drop_path_rate: float | None = None,
        blocks: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        import timm  # slow, and of no use to the other backbones

        if not timm.is_model(name):
            raise UserError(
                f"timm has no model '{name}'.{did_you_mean(name, timm.list_models())} "
                "`timm.list_models()` gives the names."
            )
        options: dict[str, Any] = {"features_only": True, "drop_path_rate": drop_path_rate}
        try:
            with torch.device("meta"):
                meta_model: Any = timm.create_model(name, **options)
        except (RuntimeError, TypeError, AssertionError) as error:
            raise UserError(
                f"timm cannot build '{name}' as a feature extractor ({error}). Choose another."
            ) from error
        reductions = [level["reduction"] for level in meta_model.feature_info.info]
        rounded = [2 ** round(math.log2(stride)) for stride in reductions]
        level_of = {stride: level for level, stride in enumerate(rounded)}  # the last of each
        wanted = strides or level_of
        has_all = level_of.keys() >= set(wanted)
        levels = [level_of[s] for s in wanted] if has_all else [len(reductions) - 1]
        self._joins = bool(blocks and (strides is None or strides))
        if blocks and self._joins:
            require(
                len(level_of) == 1 and set(blocks) <= set(range(len(reductions))),
                f"'timm/{name}' has no blocks {list(blocks)} of one stride. Change "
                "--model.backbone_options.",
            )
            levels = sorted(blocks)
        self.name, self.fixed_size = name, meta_model.pretrained_cfg.get("fixed_input_size")
        self.normalisation = meta_model.pretrained_cfg["mean"], meta_model.pretrained_cfg["std"]
        # A ViT with 14 px patches sees the image at 14/16 of its size, and so has stride 16.
        self.zoom = reductions[-1] / rounded[-1]
        self._classifies = strides is not None and not strides
        self.size_multiple = 1 if self._classifies and not self.fixed_size else rounded[-1]
        if self.fixed_size:
            options["img_size"] = round(image_size * self.zoom)
        if any(hasattr(module, "dynamic_img_size") for module in meta_model.modules()):
            options["dynamic_img_size"] = True
        elif name.startswith("swin"):
            options["strict_img_size"] = False
        if self._classifies:
            options["features_only"] = False
            self.model = timm_model(name, pretrained, num_classes=0, **options)
            self.feature_specs = (FeatureSpec(self.model.num_features, rounded[-1]),)
            self.pooled_width = getattr(self.model, "head_hidden_size", self.model.num_features)
        else:
            self.model = timm_model(name, pretrained, out_indices=levels, **options)
            widths = self.model.feature_info.channels()
            self.feature_specs = tuple(map(FeatureSpec, widths, (rounded[i] for i in levels)))
            if self._joins:
                self.feature_specs = (FeatureSpec(sum(widths), rounded[-1]),)
        layout = getattr(self.model, "output_fmt", None)
        self.channels_last = getattr(layout, "value", layout) == "NHWC"

    def drop_unused_stages(self) -> None:
        """timm does this itself, except in its EfficientNets and MobileNets."""
        if type(self.model).__name__ in ("EfficientNetFeatures", "MobileNetV3Features"):
            self.model.blocks = self.model.blocks[: self.model.feature_info.get("stage")[-1]]

    def forward(self, images: Tensor) -> Features:
        try:
            return self._features(images)
        except (RuntimeError, AssertionError) as error:
            if not re.search("size|shape|divisible|height|width", str(error), re.IGNORECASE):
                raise
            native_size = self.model.pretrained_cfg["input_size"][-1]
            raise UserError(
                f"'timm/{self.name}' cannot take {images.shape[3]}x{images.shape[2]} images "
                f"({str(error)[:150]}). Use --data.image_size {native_size}, which it was made for."
            ) from error

    def _features(self, images: Tensor) -> Features:
        height, width = images.shape[2:]
        zoomed = _resize(images, round(height * self.zoom), round(width * self.zoom))
        if self._classifies:
            last = self.model.forward_features(zoomed)
            return Features((), self.model.forward_head(last, pre_logits=True), (height, width))
        maps, levels = [], self.model(zoomed)
        if self._joins:
            tokens = (F.layer_norm(x.permute(0, 2, 3, 1), x.shape[1:2]) for x in levels)
            levels = [torch.cat(list(tokens), 3).permute(0, 3, 1, 2)]
        for level, (_, stride) in zip(levels, self.feature_specs, strict=True):
            level = level.permute(0, 3, 1, 2) if self.channels_last else level
            maps.append(_resize(level, height // stride, width // stride))
        return Features.from_maps(maps, images)

    def layers(self) -> list[list[nn.Parameter]]:
        """A ViT's parameters by depth, for layer-wise learning rates. Others are one layer."""
        model = getattr(self.model, "model", self.model)
        if not hasattr(model, "cls_token") or not hasattr(model, "blocks"):
            return [list(self.parameters())]
        blocks = [list(block.parameters()) for block in model.blocks]
        stem = takewhile(lambda p: p is not blocks[0][0], self.parameters())
        return [list(stem), *blocks]

    def adapt_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Resize the position tables of weights that were trained at another image size."""
        from timm.layers import resample_abs_pos_embed

        for name, tensor in self.state_dict().items():
            if name in weights and weights[name].shape != tensor.shape:
                owner, _, leaf = name.rpartition(".")
                layer: Any = self.get_submodule(owner)
                if leaf == "pos_embed" and weights[name].shape[-1] == tensor.shape[-1]:
                    extra = layer.num_prefix_tokens * (not getattr(layer, "no_embed_class", False))
                    grid = layer.patch_embed.grid_size
                    weights[name] = resample_abs_pos_embed(weights[name], grid, None, extra)
                elif leaf == "relative_position_bias_table":
                    weights[name] = resize_bias_table(weights[name], layer.window_size[0])
        return weights


def _resize(maps: Tensor, height: int, width: int) -> Tensor:
    if maps.shape[2:] == (height, width):
        return maps
    return F.interpolate(maps, (height, width), mode="bilinear")
