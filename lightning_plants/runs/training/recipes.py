"""Config files: finding them, and reading them into their full and their sample settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_plants.configs import shipped
from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.run_folder import read_config


@dataclass(frozen=True)
class Recipe:
    path: Path
    settings: dict[str, Any]
    sample: dict[str, Any]  # laid over the settings when no data is named
    large_objects: dict[str, Any]  # laid over them where the data's objects are large
    small_objects: dict[str, Any]  # and where they are not

    @property
    def name(self) -> str:
        """What runs of it are called."""
        return self.path.resolve().parent.name if self.path.stem == "config" else self.path.stem

    @property
    def has_empty_root(self) -> bool:
        """Whether someone wrote `root:` and no folder. A dump of every setting has that too."""
        data = self.settings.get("data")
        arguments = data.get("init_args", data) if isinstance(data, dict) else None
        is_written = isinstance(arguments, dict) and "cache_gb" not in arguments
        return is_written and arguments.get("root", "") is None  # type: ignore[union-attr]


def read_recipe(name: str | Path) -> Recipe:
    """Read a file by its path, or a shipped config as `mae_yolo` or `configs/mae_yolo.yaml`."""
    path = Path(name).expanduser()
    if not path.is_file():
        if path.stem not in shipped() or path.parent not in (Path(), Path("configs")):
            raise unknown_name("config", str(name), shipped(), "Or give a YAML file's path.")
        path = shipped()[path.stem]
    settings = read_config(path)
    sample = settings.pop("sample", None) or {}
    designs = {key: settings.pop(key, None) or {} for key in ("large_objects", "small_objects")}
    for key, block in designs.items():
        require(isinstance(block, dict), f"In {path}, `{key}` must hold settings.")
    return Recipe(path, settings, sample, **designs)
