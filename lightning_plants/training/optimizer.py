"""The optimiser, and what each layer learns at."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.protocols import HasLayers, MayBeRandom
from lightning_plants.core.registry import OPTIMIZERS, Registry, is_import_path

NAMES = ("adamw", "adam", "sgd", "rmsprop")
CUSTOM = "custom"  # what a checkpoint calls a user's own optimiser or schedule


def resolved(choice: Any, names: Iterable[str], registry: Registry) -> Any:
    """One of the shipped `names` as it is; or the factory that a user gives or names."""
    if isinstance(choice, str) and is_import_path(choice):
        return registry.find(choice)
    if isinstance(choice, str) and choice not in (*names, CUSTOM):
        raise unknown_name(f"--model.{registry.kind}", choice, names, "Or give module:factory.")
    return choice


def require_recorded(choice: Any, kind: str) -> None:
    """Refuse to train on where a checkpoint could not record the user's own."""
    require(choice != CUSTOM, f"This was trained with your own --model.{kind}. Give it again.")


def freeze_first(backbone: nn.Module, share: float) -> None:
    """Freeze this share of the layers that have weights, and their BatchNorm statistics.

    A share stops short at a layer that published weights have left random.
    """
    layers = [layer for layer in backbone.modules() if list(layer.parameters(recurse=False))]
    for layer in layers[: round(share * len(layers))]:
        if share < 1 and isinstance(layer, MayBeRandom) and layer.is_random:
            break
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad_(False)
        if hasattr(layer, "running_mean"):
            layer.eval()
    if share == 1:
        backbone.eval()


@dataclass
class OptimizerRecipe:
    """Makes a model's optimiser: a fused one by its name, or a user's own.

    A user's factory gets the parameter groups, and a class the learning rate too. Only the
    backbone's factors on the learning rate are applied to what it makes.
    """

    choice: str | Callable[..., Optimizer]
    weight_decay: float
    momentum: float
    backbone_scale: float = 1.0
    layer_decay: float = 1.0

    def __post_init__(self) -> None:
        self.choice = resolved(self.choice, NAMES, OPTIMIZERS)

    def make(self, model: Any, lr: float) -> Optimizer:
        require_recorded(self.choice, "optimizer")
        groups, scales = self._groups(model, (p for p in model.parameters() if p.requires_grad))
        if isinstance(self.choice, str):
            optimizer = self._shipped(groups, lr)
        else:
            optimizer = self.choice(groups, **{"lr": lr} if isinstance(self.choice, type) else {})
        for group, scale in zip(optimizer.param_groups, scales, strict=False):
            group["lr"] *= scale
        optimizer.register_load_state_dict_post_hook(_lay_out_like_parameters)
        return optimizer

    def extend(self, optimizer: Optimizer, model: Any, parameters: Iterable[Any]) -> None:
        """Add parameters to an optimiser, at the point that its schedule has reached."""
        first = optimizer.param_groups[0]
        progress = first["lr"] / first["initial_lr"] if first.get("initial_lr") else 1
        for group, scale in zip(*self._groups(model, parameters), strict=True):
            peak = optimizer.defaults["lr"] * scale
            optimizer.add_param_group(group | {"lr": peak * progress, "initial_lr": peak})

    def _groups(self, model: Any, parameters: Iterable[Any]) -> tuple[list[Any], list[float]]:
        """Parameter groups, and each one's factor on the learning rate."""
        is_shipped = isinstance(self.choice, str)
        is_scaled = (self.backbone_scale, self.layer_decay) != (1, 1)
        scales = self._scales(model.encoder.backbone) if is_scaled else {}
        alike: dict[tuple[float, bool], list[nn.Parameter]] = defaultdict(list)
        for parameter in parameters:
            is_matrix = sum(length > 1 for length in parameter.shape) > 1
            alike[scales.get(parameter, 1.0), is_shipped and is_matrix].append(parameter)
        keys = sorted(alike, reverse=True)
        groups: list[dict[str, Any]] = [{"params": alike[key]} for key in keys]
        if is_shipped:  # biases, norms and tokens take no weight decay
            for group, (_, decays) in zip(groups, keys, strict=True):
                group["weight_decay"] = self.weight_decay if decays else 0.0
        return groups, [scale for scale, _ in keys]

    def _scales(self, backbone: Any) -> dict[nn.Parameter, float]:
        """`backbone_scale` for the backbone's last layer, and less for each one before it."""
        scales = dict.fromkeys(backbone.parameters(), self.backbone_scale)
        # A user's backbone may well keep its modules in an attribute of this name.
        has_layers = isinstance(backbone, HasLayers) and inspect.ismethod(backbone.layers)
        for depth, layer in enumerate(reversed(backbone.layers()) if has_layers else ()):
            scales |= dict.fromkeys(layer, self.backbone_scale * self.layer_decay**depth)
        return scales

    def _shipped(self, groups: list[Any], lr: float) -> Optimizer:
        if self.choice == "rmsprop":
            return torch.optim.RMSprop(groups, lr, foreach=True)
        if self.choice == "sgd":
            is_sharded = hasattr(groups[0]["params"][0], "to_local")  # which fused SGD cannot take
            sgd = torch.optim.SGD(groups, lr, self.momentum, fused=not is_sharded)
            sgd.register_step_pre_hook(_zero_new_momenta)
            return sgd
        adam = torch.optim.AdamW if self.choice == "adamw" else torch.optim.Adam
        return adam(groups, lr, (self.momentum, 0.999), fused=True)


def _zero_new_momenta(sgd: Optimizer, *_: Any) -> None:
    """Fused SGD leaves them as garbage if fp16's scaler skips their first step."""
    for group in sgd.param_groups:
        for parameter in group["params"] if group["momentum"] and group["fused"] else ():
            if sgd.state[parameter].get("momentum_buffer") is None:
                sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


def _lay_out_like_parameters(optimizer: Optimizer) -> None:
    """A fused step reads memory in order, and a checkpoint may be of another memory format."""
    for parameter, state in optimizer.state.items():
        for name, value in state.items():
            is_alike = torch.is_tensor(value) and value.shape == parameter.shape
            if is_alike and value.stride() != parameter.stride():
                state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)


def clip_gradients(optimizer: Optimizer, limit: float, algorithm: str | None, scaler: Any) -> None:
    """Clip by norm or by value."""
    # A fused optimiser undoes fp16's loss scaling itself, so these gradients still carry it.
    if scaler is not None and optimizer.defaults.get("fused"):
        limit *= scaler.get_scale()
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    if algorithm == "value":
        for gradient in (p.grad for p in parameters if p.grad is not None):
            # An overflow must stay one, or fp16's scaler would never back off.
            gradient.copy_(gradient.clamp(-limit, limit).where(gradient.isfinite(), gradient))
    else:
        nn.utils.clip_grad_norm_(parameters, limit)
