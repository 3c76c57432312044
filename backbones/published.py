"""Published weights: fetching them, and loading those that fit a backbone."""

import logging
import math
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.errors import UserError, comma_list, first_line, require

log = logging.getLogger(__name__)

SCRATCH = "--model.pretrained false to train from scratch"


def _unavailable(name: str, error: Exception) -> UserError:
    cause = first_line(error)
    return UserError(
        f"The weights of '{name}' cannot be had ({cause}). Connect and run again, or pass "
        f"--model.pretrained FILE with a copy of them, or {SCRATCH}."
    )


def _weights_file(source: str) -> Path:
    path = Path(source).expanduser()
    return path / "model.safetensors" if path.is_dir() else path


def read_weights(source: str) -> dict[str, Tensor]:
    """Read a safetensors file, a folder with one, or a torch file of tensors. No code is run."""
    path = _weights_file(source)
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, "cpu", weights_only=True))
    except (
        OSError,
        SafetensorError,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        TypeError,
    ) as error:
        cause = first_line(error)[:200]
        raise UserError(
            f"--model.pretrained {source} cannot be read as weights ({cause}). Give a .safetensors "
            "or .pth file of them, or true or false. For a run of your own, use --model.weights."
        ) from error


def torchvision_weights(name: str, model: str, pretrained: bool | str) -> Mapping[str, Tensor]:
    """The ImageNet weights of a torchvision model, or the user's copy of them."""
    if isinstance(pretrained, str):
        return read_weights(pretrained)
    from torchvision.models import get_model_weights

    try:
        return get_model_weights(model).DEFAULT.get_state_dict(check_hash=True, weights_only=True)
    except (OSError, RuntimeError) as error:
        raise _unavailable(name, error) from error


def timm_model(name: str, pretrained: bool | str, display_name: str = "", **options: Any) -> Any:
    """Create a timm model, with its published weights, the user's copy of them, or none."""
    import timm

    if isinstance(pretrained, str):
        options["pretrained_cfg_overlay"] = {"file": str(_weights_file(pretrained))}
    # timm would warn of the classifier's weights, which a feature extractor does not use.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        return timm.create_model(name, pretrained=bool(pretrained), **options)
    except Exception as error:  # the hub's client raises its own, its transport's and the disk's
        if not pretrained:
            raise
        raise _unavailable(display_name or f"timm/{name}", error) from error


def timm_weights(name: str, model: str, pretrained: bool | str) -> Mapping[str, Tensor]:
    """The published weights of a timm model, or the user's copy of them."""
    if isinstance(pretrained, str):
        return read_weights(pretrained)
    return timm_model(model, True, display_name=name).state_dict()


def resize_bias_table(table: Tensor, window: int) -> Tensor:
    """Swin's (offsets, heads) attention biases, for another square window."""
    square = table.T.unflatten(1, (math.isqrt(len(table)), -1))[None]
    return F.interpolate(square, 2 * window - 1, mode="bicubic")[0].flatten(1).T


def load_matching(
    backbone: nn.Module, weights: Mapping[str, Tensor], name: str, whole: bool
) -> None:
    """Load the layers whose names and shapes agree.

    Any other layer is an error with `whole`. Otherwise it is marked `is_random`, with a warning.
    """
    state = backbone.state_dict()
    missing = {
        key.rpartition(".")[0]: None
        for key, tensor in state.items()
        if tensor.is_floating_point() and getattr(weights.get(key), "shape", None) != tensor.shape
    }
    usable = {k: weights[k] for k in state if k in weights and k.rpartition(".")[0] not in missing}
    require(
        bool(usable) and not (whole and missing),
        f"The weights do not fit '{name}': they lack {comma_list(missing, 3)}, or have "
        "other shapes. "
        f"Give those of this backbone, or {SCRATCH}. For a run of your own, use --model.weights.",
    )
    backbone.load_state_dict(usable, strict=False)
    for layer in missing:
        backbone.get_submodule(layer).is_random = True  # type: ignore[assignment]
    if missing:
        log.warning(
            "These layers of '%s' start from random weights: %s.", name, comma_list(missing, 4)
        )
