"""The optimiser, and what each layer learns at."""

from collections import defaultdict
from typing import Any, Literal

import torch
from torch import nn

OptimizerName = Literal["adamw", "adam", "sgd", "rmsprop"]


def freeze_first(backbone: nn.Module, share: float) -> None:
    """Fix this share of the layers that have weights, and their BatchNorm statistics.

    A share stops short at a layer that published weights have left random.
    """
    layers = [layer for layer in backbone.modules() if list(layer.parameters(recurse=False))]
    for layer in layers[: round(share * len(layers))]:
        if share < 1 and getattr(layer, "is_random", False):
            break
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad_(False)
        if hasattr(layer, "running_mean"):
            layer.eval()
    if share == 1:
        backbone.eval()


def backbone_scales(backbone: Any, scale: float, layer_decay: float) -> dict[nn.Parameter, float]:
    """Factors on the learning rate: `scale` for the last layer, less for each one before it."""
    scales = dict.fromkeys(backbone.parameters(), scale)
    layers = backbone.layers() if _has_layers(backbone) else []
    for depth, layer in enumerate(reversed(layers)):
        scales |= dict.fromkeys(layer, scale * layer_decay**depth)
    return scales


def _has_layers(backbone: Any) -> bool:
    """A user's backbone may well keep its modules in an attribute of this name."""
    return callable(getattr(type(backbone), "layers", None))


def make_optimizer(
    model: nn.Module,
    name: OptimizerName,
    lr: float,
    weight_decay: float,
    momentum: float,
    scales: dict[nn.Parameter, float],
) -> torch.optim.Optimizer:
    """A fused optimiser. Biases, norms and tokens take no weight decay."""
    alike: dict[tuple[float, bool], list[nn.Parameter]] = defaultdict(list)
    for parameter in model.parameters():
        if parameter.requires_grad:
            decays = sum(length > 1 for length in parameter.shape) > 1
            alike[scales.get(parameter, 1.0), decays].append(parameter)
    groups = [
        {"params": alike[scale, decays], "lr": lr * scale, "weight_decay": weight_decay * decays}
        for scale, decays in sorted(alike, reverse=True)
    ]
    if name == "rmsprop":
        return torch.optim.RMSprop(groups, foreach=True)
    if name == "sgd":
        is_sharded = hasattr(next(model.parameters()), "to_local")  # which fused SGD cannot take
        return torch.optim.SGD(groups, momentum=momentum, fused=not is_sharded)
    adam = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
    return adam(groups, betas=(momentum, 0.999), fused=True)


def clip_gradients(
    optimizer: torch.optim.Optimizer, limit: float, algorithm: str | None, scaler: Any
) -> None:
    # A fused optimiser undoes fp16's loss scaling itself, so these gradients still carry it.
    if scaler is not None and optimizer.defaults.get("fused"):
        limit *= scaler.get_scale()
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    if algorithm == "value":
        nn.utils.clip_grad_value_(parameters, limit)
    else:
        nn.utils.clip_grad_norm_(parameters, limit)
