"""`model.safetensors`, and the model in a checkpoint: weights and a JSON description.

Loading either runs no code.
"""

import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from lightning_plants.core.errors import (
    UserError,
    first_line,
    newer_file,
    raised_in_user_code,
    unknown_name,
)
from lightning_plants.core.lineage import Lineage
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.registry import REGISTRIES, TASKS, is_import_path
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.system.files import MODEL_FILE, atomic
from lightning_plants.core.system.output_folder import PathLike, as_path
from lightning_plants.core.task import Task, task_named
from lightning_plants.core.version import __version__
from lightning_plants.models.model import Architecture, Model
from lightning_plants.models.novelty import Novelty

FORMAT_VERSION = 3  # 2 has no `value_range` or what training fitted; 1 no `task`, `crop` or `tile`
CHECKPOINT_VERSION = 3  # 2 has no description or hyperparameters; 1 no `position` or `ranks` either
_KEY = "lightning_plants"
_REFERENCES, _LIMIT = "novelty.references", "novelty.limit"


def describe(model: Model) -> dict[str, str]:
    """The metadata of a model file, or of an exported one."""
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "task": model.task.name,
        "architecture": asdict(model.architecture),
        "class_names": model.class_names,
        "preprocessing": asdict(model.preprocessing),
        "threshold": model.threshold,
    }
    if model.calibration:
        description["calibration"] = model.calibration
    if model.lineage:
        description["lineage"] = model.lineage.as_json()
    if model.sizes:
        description["sizes"] = model.sizes
    return {_KEY: json.dumps(description)}


def save_model(model: Model, path: PathLike) -> None:
    """Write a file that `lp.load` opens."""
    tensors = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    if model.novelty:
        tensors[_REFERENCES] = model.novelty.references.cpu()
        tensors[_LIMIT] = torch.tensor(model.novelty.limit, dtype=torch.float64)
    with atomic(as_path(path)) as partial:
        try:
            save_file(tensors, partial, describe(model))
        except SafetensorError as error:  # in which it buries a failed write
            raise OSError(str(error)) from error


def model_path(source: PathLike) -> Path:
    """The model file that a run folder or a file's path stands for."""
    path = as_path(source)
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"{path} does not exist. Give a finished run's folder or its model file.")
    return path


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        if raised_in_user_code(error):
            raise
        raise UserError(
            f"{path} is damaged, or is not a lightning_plants model ({error}). "
            f"Give the {MODEL_FILE} that `lightning fit` wrote."
        ) from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Open a checkpoint on the CPU. It may hold only tensors and plain data."""
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        if checkpoint["format_version"] > CHECKPOINT_VERSION:
            raise newer_file(path, checkpoint.get("written_by"))
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, TypeError, OSError) as error:
        cause = "it holds code" if isinstance(error, pickle.UnpicklingError) else first_line(error)
        raise UserError(
            f"{path} is damaged, or is not a lightning_plants checkpoint ({cause[:150]}). "
            "Restore it, or remove it to start afresh."
        ) from error
    return checkpoint


@dataclass(frozen=True)
class ModelFile:
    """What a model file says of itself."""

    path: Path
    task_name: str
    architecture: Architecture
    class_names: list[str]
    preprocessing: Preprocessing
    threshold: float
    calibration: dict[str, Any]
    lineage: Lineage
    sizes: dict[str, int]

    @classmethod
    def read(cls, source: PathLike) -> ModelFile:
        """Read the description, and not yet the weights, of a run, a model file or a checkpoint."""
        path = model_path(source)
        if path.suffix.lower() == ".onnx":
            raise UserError(f"{path} is an exported model. Give the run that it was exported from.")
        if path.suffix == ".ckpt":
            return cls.of_checkpoint(path, read_checkpoint(path))
        with refusing_damage(path), safe_open(path, "pt") as file:
            return cls.described(path, file.metadata() or {})

    @classmethod
    def of_checkpoint(cls, path: Path, checkpoint: Mapping[str, Any]) -> ModelFile:
        """Read a checkpoint's description. One of version 1 or 2 takes that of its run's model."""
        if _KEY in checkpoint:
            return cls.described(path, checkpoint)
        if not (run := RunFolder.of_model(path)).has(MODEL_FILE):
            raise UserError(
                f"{path} is from an earlier release, and does not describe its model. Resume its "
                f"run, and give the {MODEL_FILE} that this writes."
            )
        return replace(cls.read(run), path=path)

    @classmethod
    def described(cls, path: Path, metadata: Mapping[str, str]) -> ModelFile:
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
                saved.get("calibration", {}),
                Lineage.from_json(saved.get("lineage", {})),
                saved.get("sizes", {}),
            )

    @property
    def task(self) -> Task:
        """Its task, which must be registered: a file never names code to import."""
        if self.task_name not in TASKS.registered() and self.task_name not in TASKS.names():
            raise UserError(
                f"{self.path} is a model of the task '{self.task_name}', which is not installed. "
                "Install it, or name the head that comes with it: --model.head module:factory."
            )
        return task_named(self.task_name)

    @property
    def model_class(self) -> type[Model]:
        return self.task.model_class() or Model

    def tensors(self) -> dict[str, Tensor]:
        """The weights; of a checkpoint, the averaged ones."""
        with refusing_damage(self.path):
            if self.path.suffix != ".ckpt":
                return load_file(self.path)
            state = read_checkpoint(self.path)["state_dict"]
            return {
                k.removeprefix("average."): v for k, v in state.items() if k.startswith("average.")
            }

    def trusted_architecture(self, parts: Mapping[str, Any]) -> Architecture:
        """Its architecture, with the `module:factory` that the caller gives for any part."""
        import_parts(parts)
        names = {kind: parts.get(kind) or self.trusted_name(kind) for kind in REGISTRIES}
        return replace(self.architecture, **names)

    def build(self, parts: Mapping[str, Any]) -> Model:
        """The model that it describes, with random weights."""
        architecture = self.trusted_architecture(parts)
        with refusing_damage(self.path), torch.random.fork_rng(devices=[]):
            model = self.model_class(
                architecture, self.class_names, self.preprocessing, threshold=self.threshold
            )
        model.calibration, model.lineage, model.sizes = self.calibration, self.lineage, self.sizes
        return model

    def trusted_name(self, kind: str) -> Any:
        """The name of its backbone, neck or head. Only the caller may name code to import."""
        name = getattr(self.architecture, kind)
        registry = self.model_class.heads if kind == "head" else REGISTRIES[kind]
        with refusing_damage(self.path):
            if name and (is_import_path(name) or not ("/" in name or name in registry.names())):
                raise UserError(
                    f"{self.path} uses the {kind} '{name}', which is not installed, and a model "
                    f"file never imports code. Name it with --model.{kind} module:factory."
                )
        return name


def import_parts(parts: Mapping[str, Any]) -> None:
    """Import the parts that a caller names, whose modules may register a task as well."""
    for kind, registry in REGISTRIES.items():
        if is_import_path(parts.get(kind) or ""):
            registry.find(parts[kind])


def parts_of(source: PathLike, parts: Mapping[str, str | None] | None) -> dict[str, str]:
    """The user's own parts: `parts`, over those that a `Run` or a `Predictor` was opened with."""
    for kind in (parts or {}).keys() - REGISTRIES.keys():
        raise unknown_name("option", kind, REGISTRIES)
    named = [*getattr(source, "user_parts", {}).items(), *(parts or {}).items()]
    return {kind: name for kind, name in named if name}


def taken_novelty(tensors: dict[str, Tensor]) -> Novelty | None:
    """Take the rule for unknown photos out of a file's tensors, if it has one."""
    if _LIMIT not in tensors:
        return None
    return Novelty(tensors.pop(_REFERENCES), tensors.pop(_LIMIT).item())


def load_model(source: PathLike, parts: Mapping[str, str | None] | None = None) -> Model:
    """Rebuild a saved model on the CPU, in eval mode.

    Args:
        source: A run folder, a model file or a checkpoint.
        parts: `module:factory` by kind (backbone, neck, head), for parts that are the user's.
    """
    saved = ModelFile.read(source)
    model = saved.build(parts_of(source, parts))
    architecture, tensors = model.architecture, saved.tensors()
    model.novelty = taken_novelty(tensors)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise UserError(
            f"The weights in {saved.path} do not fit '{architecture.backbone}' with "
            f"'{architecture.head}'. Use the parts that it was trained with. {str(error)[:300]}"
        ) from error
    return model.eval()
