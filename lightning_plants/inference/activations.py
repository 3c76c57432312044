"""What a backbone computes on the way, taken by hooks, so that any backbone can be looked into."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.backbones.resnet import SplitSam
from lightning_plants.core.images import Size
from lightning_plants.core.system.hardware import device_of, naming_lack_of_memory
from lightning_plants.core.tiles import tiles_of
from lightning_plants.models.model import Model

Calls = list[tuple[Any, Any, Any]]  # each one's module, first input and output

_MAP_SIDE = 1024  # at most, of a whole photo's activation map


@contextmanager
def recording(modules: Iterable[nn.Module]) -> Iterator[Calls]:
    calls: Calls = []

    def note(module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        calls.append((module, inputs[0] if inputs else None, output))

    hooks = [module.register_forward_hook(note) for module in modules]
    try:
        yield calls
    finally:
        for hook in hooks:
            hook.remove()


def model_input(model: Model, canvas: np.ndarray) -> Tensor:
    pixels = torch.from_numpy(np.array(canvas)).to(device_of(model)).permute(2, 0, 1)[None]
    return model.preprocessing.normalise(pixels)


def _layout(module: nn.Module, output: Any) -> Callable[[Tensor], Tensor] | None:
    """What turns this output for one square image into (C, H, W), if it is a map of it."""
    if not isinstance(output, Tensor) or len(output) != 1:
        return None
    if output.ndim == 4 and output.shape[2] == output.shape[3] > 1:
        return lambda values: values[0]
    if output.ndim == 4 and output.shape[1] == output.shape[2] > 1:
        return lambda values: values[0].permute(2, 0, 1)
    if output.ndim == 3 and isinstance(module, nn.LayerNorm):  # any class tokens come first
        side = math.isqrt(output.shape[1])
        return lambda values: values[0, -side * side :].T.unflatten(1, (side, side))
    return None


def _activation(model: Model, images: Tensor, label: int | None, threshold: float) -> Tensor:
    """One input's (S, S) heat map: Grad-CAM if the head reads pooled features, else LayerCAM."""
    backbone = model.encoder.backbone
    is_whole = not model.encoder.levels and model.encoder.pyramid is None
    with torch.enable_grad(), recording(backbone.modules() if is_whole else [backbone]) as calls:
        (output,) = model.predict(images.detach().requires_grad_(), threshold)
        target = model.task.saliency_target(output, label)
    if is_whole:
        layers = [(module, output) for module, _, output in calls]
    else:
        layers = [(backbone, level) for level in calls[0][2].maps]
    layers = [(x, view) for module, x in layers if (view := _layout(module, x)) and x.requires_grad]
    total = images.new_zeros(images.shape[2:])
    if not (target.requires_grad and layers):
        return total
    gradients = torch.autograd.grad(target, [x for x, _ in layers], allow_unused=True)
    # A ViT's class token no longer depends on the last layers' patches.
    used = [
        (view(x.detach()), view(g))
        for (x, view), g in zip(layers, gradients, strict=True)
        if g is not None
    ]
    used = [(values, gradient) for values, gradient in used if gradient.any()]
    for values, gradient in used[-1:] if is_whole else used:
        weights = gradient.mean((1, 2), keepdim=True) if is_whole else gradient.relu()
        heat = (values * weights).sum(0).relu()
        total += F.interpolate(heat[None, None], total.shape, mode="bilinear")[0, 0]
    return total


@naming_lack_of_memory()
def activation_map(
    model: Model,
    image: Image.Image,
    size: Size,
    label: int | None = None,
    threshold: float | None = None,
) -> np.ndarray:
    """A heat map from 0 to 1 over a photo of `size`, of which `image` may be a reduced copy."""
    preprocessing, scale = model.preprocessing, min(1, _MAP_SIDE / max(size))
    heat = Image.new("F", (max(1, round(size[0] * scale)), max(1, round(size[1] * scale))))
    for tile in tiles_of(size, preprocessing.tile):
        images = model_input(model, preprocessing.letterbox(image, size, tile))
        values = _activation(
            model, images, label, model.threshold if threshold is None else threshold
        )
        piece, (left, top, right, bottom) = Image.fromarray(values.cpu().numpy()), tile.core
        if preprocessing.crop:
            half = min(size) * preprocessing.image_size / preprocessing.canvas_size / 2
            left, top, right, bottom = (
                round(side / 2 + way * half) for way in (-1, 1) for side in size
            )
        else:
            rows, columns = tile.core_at(preprocessing.fitted(tile.size))
            piece = piece.crop((columns.start, rows.start, columns.stop, rows.stop))
        x1, y1, x2, y2 = (round(edge * scale) for edge in (left, top, right, bottom))
        heat.paste(
            piece.resize((max(1, x2 - x1), max(1, y2 - y1)), Image.Resampling.BILINEAR), (x1, y1)
        )
    return np.asarray(heat) / max(float(np.asarray(heat).max()), 1e-30)


@torch.no_grad()
def feature_maps(model: Model, images: Tensor) -> list[Tensor]:
    """(C, H, W) of the backbone's last layer at each resolution, fine to coarse."""
    with recording((backbone := model.encoder.backbone).modules()) as calls:
        backbone(images)
    maps = (view(output) for module, _, output in calls if (view := _layout(module, output)))
    return list({level.shape[1]: level for level in maps if len(level) > 3}.values())


@torch.no_grad()
def spatial_attention(model: Model, images: Tensor) -> list[Tensor]:
    """(3, H, W) maximum, mean and attention, of the last Split SAM at each resolution."""
    backbone = model.encoder.backbone
    with recording(m.conv for m in backbone.modules() if isinstance(m, SplitSam)) as calls:
        backbone(images)
    panels = (torch.cat([summary[0], logits[0].sigmoid()]) for _, summary, logits in calls)
    return list({panel.shape[1]: panel for panel in panels}.values())


@torch.no_grad()
def token_attention(model: Model, images: Tensor) -> Tensor | None:
    """(1 + heads, H, W) of a ViT's class token: the rollout through all blocks, then the last's."""
    backbone = model.encoder.backbone
    heads = {
        m.qkv: m.num_heads
        for m in backbone.modules()
        if hasattr(m, "qkv") and hasattr(m, "num_heads")
    }
    with recording(heads) as calls:
        backbone(images)
    tokens = calls[0][2].shape[1] if calls else 0
    if (side := math.isqrt(tokens)) ** 2 == tokens:  # no class token, as in a Swin's windows
        return None
    rollout = same = torch.eye(tokens, device=images.device)
    for layer, _, qkv in calls:
        query, key, _ = qkv[0].unflatten(1, (3, heads[layer], -1)).permute(1, 2, 0, 3)
        attention = (query @ key.mT / math.sqrt(query.shape[2])).softmax(2)
        rollout = (attention.mean(0) + same) / 2 @ rollout  # Abnar and Zuidema, 2020
    return torch.cat([rollout[None], attention])[:, 0, -side * side :].unflatten(1, (side, side))
