"""The optimiser, its learning rates by layer, and their schedule."""

import math
from collections import defaultdict
from typing import Any, Literal

import torch
from torch import nn

OptimizerName = Literal["adamw", "adam", "sgd", "rmsprop"]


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
        return torch.optim.SGD(groups, momentum=momentum, fused=True)
    adam = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
    return adam(groups, betas=(momentum, 0.999), fused=True)


def warmup_cosine(step: int, steps: int, warmup: float, floor: float = 0.02) -> float:
    """The factor on the learning rate: a ramp over a share of the run, then a cosine to `floor`."""
    ramp = max(1, round(warmup * steps))
    if step < ramp:
        return (step + 1) / ramp
    progress = min(1, (step - ramp) / max(1, steps - ramp))
    return floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2
