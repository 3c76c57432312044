"""What a caller asks of a config, from Python or from the command line. It needs no torch."""

import json
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lightning_plants.configs import shipped
from lightning_plants.core.errors import comma_list, require, unknown_name
from lightning_plants.core.run_folder import CONFIG, RunFolder
from lightning_plants.core.system.output_folder import PathLike
from lightning_plants.runs.training.recipes import Recipe, read_recipe

if TYPE_CHECKING:
    from lightning_plants.runs.training.settings import Settings

_OF_THE_SPLIT = re.compile(r"--data($|=|\.(init_args\.)?(root|split|group|sample))")

Configs = PathLike | Sequence[PathLike]
Section = Mapping[str, Any] | None


def option_text(value: Any) -> str:
    """A value as the command line takes it. A TypeError says that it is not plain data."""

    def plain(item: Any) -> Any:
        is_number = type(item).__module__ == "numpy"
        return item.tolist() if is_number else os.fspath(item)

    data = json.loads(text := json.dumps(value, default=plain))
    return data if isinstance(data, str) else text


def config_list(config: Configs) -> list[str]:
    """One config or several, as names and paths."""
    configs = [config] if isinstance(config, str | os.PathLike) else config
    require(bool(configs), f"Name a config with -c: a YAML file, or one of {', '.join(shipped())}.")
    return [os.fspath(config) for config in configs]


@dataclass
class Request:
    """Configs, and the settings that overrule them.

    Attributes:
        options: As the words of a command line.
        objects: By section and name, the values that no words can stand for, such as callbacks.
        resumes: Whether it may go on with an earlier run.
        out: That run's folder, where the caller names it.
    """

    recipes: list[Recipe]
    options: list[str] = field(default_factory=list)
    objects: dict[str, dict[str, Any]] = field(default_factory=dict)
    resumes: bool = False
    out: PathLike | None = None

    @classmethod
    def of(
        cls,
        config: Configs,
        root: PathLike | None = None,
        *,
        seed: int | None = None,
        dataset: str | None = None,
        args: Sequence[str] = (),
        **sections: Section,
    ) -> Request:
        """Gather the arguments that `fit` documents."""
        request = cls(list(map(read_recipe, config_list(config))))
        for name, value in {"data": dataset, "data.root": root, "seed_everything": seed}.items():
            request.options += [] if value is None else [f"--{name}={option_text(value)}"]
        for section, settings in sections.items():
            if section not in ("model", "data", "trainer"):
                raise unknown_name(
                    "argument", section, ("seed", "model", "data", "trainer", "dataset")
                )
            require(
                isinstance(settings, Mapping | None), f"`{section}` must be a dict of settings."
            )
            for name, value in (settings or {}).items():
                try:
                    request.options.append(f"--{section}.{name}={option_text(value)}")
                except TypeError:
                    request.objects.setdefault(section, {})[name] = value
        request.options += args
        return request

    @property
    def name(self) -> str:
        """What its runs are called."""
        return self.recipes[0].name

    @property
    def repeated_run(self) -> RunFolder | None:
        """The run whose own config this is, unless the data or its split is chosen anew."""
        path = self.recipes[0].path
        is_repeated = path.name == CONFIG and len(self.recipes) == 1
        is_redrawn = any(map(_OF_THE_SPLIT.match, self.options))
        return RunFolder(path.parent) if is_repeated and not is_redrawn else None

    def require_plain(self) -> None:
        """Refuse Python objects, for runs that are processes of their own."""
        names = [
            f"--{section}.{name}" for section, values in self.objects.items() for name in values
        ]
        require(
            not names,
            "Each run is a process of its own, which Python objects cannot reach: "
            f"{comma_list(names)} must be plain data, such as a class_path or module:factory.",
        )

    @property
    def words(self) -> list[str]:
        """The arguments of `lightning fit` that ask the same."""
        self.require_plain()
        return [*(f"--config={recipe.path}" for recipe in self.recipes), *self.options]

    def settings(self, full_size: bool = False) -> Settings:
        """Resolve it. With `full_size`, the configs' sample blocks are passed over."""
        warnings.filterwarnings("ignore", "IProgress not found")  # no bar of ours needs widgets
        from lightning_plants.runs.training.settings import Settings
        from lightning_plants.runs.training.trainer_setup import quiet_lightning

        with quiet_lightning():
            return Settings(self, full_size)
