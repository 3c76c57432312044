"""`model.safetensors`: weights and a JSON description. Loading one runs no code."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from lightning_plants import __version__
from lightning_plants.core.errors import UserError
from lightning_plants.core.files import atomic
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.registry import REGISTRIES, is_import_path
from lightning_plants.models import Architecture, Model

FILE_NAME = "model.safetensors"
FORMAT_VERSION = 1
_KEY = "lightning_plants"


def save_model(model: Model, path: Path | str) -> None:
    """Write a file that `lp.load` opens."""
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "architecture": asdict(model.architecture),
        "class_names": model.class_names,
        "preprocessing": asdict(model.preprocessing),
        "threshold": model.threshold,
    }
    tensors = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    with atomic(Path(path)) as partial:
        save_file(tensors, partial, {_KEY: json.dumps(description)})


def model_path(source: Path | str) -> Path:
    """The model file that a run folder or a file's path stands for."""
    path = Path(source).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"{path} does not exist. Give a finished run's folder or its model file.")
    return path


def load_model(source: Path | str, own_parts: Mapping[str, str | None] | None = None) -> Model:
    """Rebuild a saved model on the CPU, in eval mode.

    Args:
        source: A run folder or a model file.
        own_parts: `module:factory` by kind (backbone, neck, head), for parts that are the user's.
    """
    path = model_path(source)
    try:
        with safe_open(path, "pt") as file:
            saved = json.loads((file.metadata() or {})[_KEY])
            if saved["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{path} was written by lightning_plants {saved['written_by']}, in a newer "
                    f"format than {__version__} reads. Upgrade lightning_plants."
                )
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        architecture = _trusted(Architecture(**saved["architecture"]), own_parts or {}, path)
        settings: dict[str, Any] = {
            k: tuple(v) if type(v) is list else v for k, v in saved["preprocessing"].items()
        }
        with torch.random.fork_rng(devices=[]):
            model = Model(
                architecture,
                saved["class_names"],
                Preprocessing(**settings),
                threshold=saved["threshold"],
            )
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged, or is not a lightning_plants model ({error}). "
            f"Give the {FILE_NAME} that `lightning fit` wrote."
        ) from error
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(
            f"The weights in {path} do not fit '{architecture.backbone}' with "
            f"'{architecture.head}'. Use the parts that it was trained with. {str(error)[:300]}"
        ) from error
    return model.eval()


def _trusted(saved: Architecture, own_parts: Mapping[str, str | None], path: Path) -> Architecture:
    """Only the caller may name code to import or weights to fetch; a file may not."""
    if "pretrained" in saved.backbone_options:
        raise ValueError("it asks for other weights")
    for kind, registry in REGISTRIES.items():
        name = getattr(saved, kind)
        if own_parts.get(kind):
            saved = replace(saved, **{kind: own_parts[kind]})  # type: ignore[arg-type]
        elif name and (is_import_path(name) or not ("/" in name or name in registry.names())):
            raise UserError(
                f"{path} uses the {kind} '{name}', which is not installed, and a model file never "
                f"imports code. Name it with --model.{kind} module:factory, or in Python with "
                f"lp.load(path, {kind}='module:factory')."
            )
    return saved
