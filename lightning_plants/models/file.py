"""`model.safetensors`: weights and a JSON description. Loading one runs no code."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from lightning_plants import __version__
from lightning_plants.core.errors import UserError, newer_file
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.registry import REGISTRIES, is_import_path
from lightning_plants.core.system.files import MODEL_FILE, atomic
from lightning_plants.models.autoencoder import Autoencoder
from lightning_plants.models.model import Architecture, Model

FORMAT_VERSION = 2  # version 1 has no `task`, `crop` or `tile`: it holds a detector
_KEY = "lightning_plants"


def describe(model: Model) -> dict[str, str]:
    """The metadata of a model file, or of an exported one."""
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "task": model.task,
        "architecture": asdict(model.architecture),
        "class_names": model.class_names,
        "preprocessing": asdict(model.preprocessing),
        "threshold": model.threshold,
    }
    return {_KEY: json.dumps(description)}


def save_model(model: Model, path: Path | str) -> None:
    """Write a file that `lp.load` opens."""
    tensors = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    with atomic(Path(path)) as partial:
        try:
            save_file(tensors, partial, describe(model))
        except SafetensorError as error:  # in which it buries a failed write
            raise OSError(str(error)) from error


def model_path(source: Path | str) -> Path:
    """The model file that a run folder or a file's path stands for."""
    path = Path(source).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"{path} does not exist. Give a finished run's folder or its model file.")
    return path


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged, or is not a lightning_plants model ({error}). "
            f"Give the {MODEL_FILE} that `lightning fit` wrote."
        ) from error


@dataclass(frozen=True)
class ModelFile:
    """What a model file says of itself."""

    path: Path
    task: str
    architecture: Architecture
    class_names: list[str]
    preprocessing: Preprocessing
    threshold: float

    @classmethod
    def read(cls, source: Path | str) -> "ModelFile":
        """From a run folder or a model file. The weights are not read yet."""
        path = model_path(source)
        if path.suffix.lower() == ".onnx":
            raise UserError(f"{path} is an exported model. Give the run that it was exported from.")
        with refusing_damage(path), safe_open(path, "pt") as file:
            return cls.described(path, file.metadata() or {})

    @classmethod
    def described(cls, path: Path, metadata: Mapping[str, str]) -> "ModelFile":
        with refusing_damage(path):
            saved = json.loads(metadata[_KEY])
            if saved["format_version"] > FORMAT_VERSION:
                raise newer_file(path, saved["written_by"])
            architecture = Architecture(**saved["architecture"])
            if "pretrained" in architecture.backbone_options:
                raise ValueError("it asks for other weights")
            settings: dict[str, Any] = {
                k: tuple(v) if type(v) is list else v for k, v in saved["preprocessing"].items()
            }
            return cls(
                path,
                saved.get("task", "detect"),
                architecture,
                saved["class_names"],
                Preprocessing(**settings),
                saved["threshold"],
            )

    @property
    def kind(self) -> type[Model]:
        return Autoencoder if self.task == "pretrain" else Model

    def tensors(self) -> dict[str, Tensor]:
        with refusing_damage(self.path):
            return load_file(self.path)

    def trusted_name(self, kind: str) -> Any:
        """The name of its backbone, neck or head. Only the caller may name code to import."""
        name = getattr(self.architecture, kind)
        registry = self.kind.heads if kind == "head" else REGISTRIES[kind]
        with refusing_damage(self.path):
            if name and (is_import_path(name) or not ("/" in name or name in registry.names())):
                raise UserError(
                    f"{self.path} uses the {kind} '{name}', which is not installed, and a model "
                    f"file never imports code. Name it with --model.{kind} module:factory, or in "
                    f"Python with lp.load(path, {kind}='module:factory')."
                )
        return name


def load_model(source: Path | str, own_parts: Mapping[str, str | None] | None = None) -> Model:
    """Rebuild a saved model on the CPU, in eval mode.

    Args:
        source: A run folder or a model file.
        own_parts: `module:factory` by kind (backbone, neck, head), for parts that are the user's.
    """
    saved = ModelFile.read(source)
    names: dict[str, Any] = {
        kind: (own_parts or {}).get(kind) or saved.trusted_name(kind) for kind in REGISTRIES
    }
    architecture = replace(saved.architecture, **names)
    with refusing_damage(saved.path), torch.random.fork_rng(devices=[]):
        model = saved.kind(
            architecture, saved.class_names, saved.preprocessing, threshold=saved.threshold
        )
    try:
        model.load_state_dict(saved.tensors())
    except RuntimeError as error:
        raise UserError(
            f"The weights in {saved.path} do not fit '{architecture.backbone}' with "
            f"'{architecture.head}'. Use the parts that it was trained with. {str(error)[:300]}"
        ) from error
    return model.eval()
