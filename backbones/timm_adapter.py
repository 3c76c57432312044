"""`timm/<name>`: any timm model that gives feature maps, held to the backbone contract."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.errors import UserError, did_you_mean
from lightning_plants.core.registry import register_backbone
from lightning_plants.core.structures import Features, FeatureSpec


@register_backbone("timm/")
class TimmBackbone(nn.Module):
    """A timm model with NCHW maps of exactly size / stride.

    Args:
        name: timm's name, with or without a weights tag.
        image_size: The size that models with position tables or windows are built for.
        strides: The levels to keep. A model that lacks one keeps its last map alone.
        pretrained: Whether to load timm's weights, or a file or folder that holds them.
        drop_path_rate: Stochastic depth, for the models that have it.
    """

    def __init__(
        self,
        name: str,
        image_size: int = 224,
        strides: Sequence[int] | None = None,
        pretrained: bool | str = False,
        drop_path_rate: float | None = None,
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
                outline: Any = timm.create_model(name, **options)
        except (RuntimeError, TypeError, AssertionError) as error:
            raise UserError(
                f"timm cannot build '{name}' as a feature extractor ({error}). Choose another."
            ) from error
        own = [level["reduction"] for level in outline.feature_info.info]
        rounded = [2 ** round(math.log2(stride)) for stride in own]
        level_of = {stride: level for level, stride in enumerate(rounded)}  # the last of each
        wanted = strides or level_of
        levels = [level_of[s] for s in wanted] if level_of.keys() >= set(wanted) else [len(own) - 1]
        # A ViT with 14 px patches sees the image at 14/16 of its size, and so has stride 16.
        self.zoom = own[-1] / rounded[-1]
        self.size_multiple = rounded[-1]
        if outline.pretrained_cfg.get("fixed_input_size"):
            options["img_size"] = round(image_size * self.zoom)
        if any(hasattr(module, "dynamic_img_size") for module in outline.modules()):
            options["dynamic_img_size"] = True
        elif name.startswith("swin"):
            options["strict_img_size"] = False
        self.model = _create(name, pretrained, out_indices=levels, **options)
        self.feature_specs = tuple(
            FeatureSpec(channels, rounded[level])
            for channels, level in zip(self.model.feature_info.channels(), levels, strict=True)
        )
        layout = getattr(self.model, "output_fmt", None)
        self.channels_last = getattr(layout, "value", layout) == "NHWC"

    def forward(self, images: Tensor) -> Features:
        height, width = images.shape[2:]
        zoomed = _resize(images, round(height * self.zoom), round(width * self.zoom))
        maps = []
        for level, (_, stride) in zip(self.model(zoomed), self.feature_specs, strict=True):
            level = level.permute(0, 3, 1, 2) if self.channels_last else level
            maps.append(_resize(level, height // stride, width // stride))
        return Features.from_maps(maps, images)


def _resize(maps: Tensor, height: int, width: int) -> Tensor:
    if maps.shape[2:] == (height, width):
        return maps
    return F.interpolate(maps, (height, width), mode="bilinear")


def _create(name: str, pretrained: bool | str, **options: Any) -> Any:
    import timm

    if isinstance(pretrained, str):
        path = Path(pretrained).expanduser()
        file = path / "model.safetensors" if path.is_dir() else path
        options["pretrained_cfg_overlay"] = {"file": str(file)}
    try:
        return timm.create_model(name, pretrained=bool(pretrained), **options)
    except Exception as error:  # the hub's client raises its own, its transport's and the disk's
        if not pretrained:
            raise
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"The weights of 'timm/{name}' cannot be had ({cause}). Connect and run again, or "
            "pass --model.pretrained FILE with a copy of them, or --model.pretrained false to "
            "train from scratch."
        ) from error
