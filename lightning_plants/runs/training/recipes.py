"""Config files: finding them, and reading them into their full and their sample settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lightning_plants.configs import shipped
from lightning_plants.core.errors import UserError, newer_file, unknown_name

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Recipe:
    path: Path
    settings: dict[str, Any]
    sample: dict[str, Any]  # laid over the settings when no data is given

    @property
    def name(self) -> str:
        """What runs of it are called."""
        return self.path.resolve().parent.name if self.path.stem == "config" else self.path.stem


def read_recipe(given: str | Path) -> Recipe:
    """A file by its path, or a shipped config as `mae_yolo` or `configs/mae_yolo.yaml`."""
    path = Path(given).expanduser()
    if not path.is_file():
        if path.stem not in shipped() or path.parent not in (Path(), Path("configs")):
            raise unknown_name("config", str(given), shipped(), "Or give a YAML file's path.")
        path = shipped()[path.stem]
    try:
        settings = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, OSError) as error:
        raise UserError(f"{path} cannot be read as YAML: {error}") from error
    if not isinstance(settings, dict) or not isinstance(settings.get("sample") or {}, dict):
        raise UserError(f"{path} must hold settings under model, data, trainer and sample.")
    if settings.pop("format_version", FORMAT_VERSION) not in range(FORMAT_VERSION + 1):
        raise newer_file(path)
    sample = settings.pop("sample", None) or {}
    return Recipe(path, settings, sample)
