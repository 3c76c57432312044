"""Published weights: fetching them, and loading those that fit a backbone."""

import logging
import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from lightning_plants.core.errors import UserError, require, some

log = logging.getLogger(__name__)

_SCRATCH = "--model.pretrained false to train from scratch"


def unavailable(name: str, error: Exception) -> UserError:
    cause = str(error).strip().partition("\n")[0]
    return UserError(
        f"The weights of '{name}' cannot be had ({cause}). Connect and run again, or pass "
        f"--model.pretrained FILE with a copy of them, or {_SCRATCH}."
    )


def read_weights(given: str) -> dict[str, Tensor]:
    """A safetensors file, a folder with one, or a torch file of plain tensors. No code is run."""
    path = Path(given).expanduser()
    path = path / "model.safetensors" if path.is_dir() else path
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
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"--model.pretrained {given} cannot be read as weights ({cause}). Give a .safetensors "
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
        raise unavailable(name, error) from error


def load_matching(
    backbone: nn.Module, weights: Mapping[str, Tensor], name: str, whole: bool
) -> None:
    """Load the layers whose names and shapes agree. Unless `whole` is due, say which do not."""
    own = backbone.state_dict()
    lacking = {
        key.rpartition(".")[0]: None
        for key, tensor in own.items()
        if tensor.is_floating_point() and getattr(weights.get(key), "shape", None) != tensor.shape
    }
    fitting = {k: weights[k] for k in own if k in weights and k.rpartition(".")[0] not in lacking}
    require(
        bool(fitting) and not (whole and lacking),
        f"The weights do not fit '{name}': they lack {some(lacking, 3)}, or have other shapes. "
        f"Give those of this backbone, or {_SCRATCH}. For a run of your own, use --model.weights.",
    )
    backbone.load_state_dict(fitting, strict=False)
    if lacking:
        log.warning("These layers of '%s' start from random weights: %s.", name, some(lacking, 4))
