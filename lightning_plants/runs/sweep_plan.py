"""A sweep's runs: the named ones, times a grid, from a file and the command line."""

import itertools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from lightning_plants.configs import shipped
from lightning_plants.core.errors import UserError, comma_list, require, unknown_name
from lightning_plants.runs.training.request import option_text

MOST_RUNS = 1000
_KEYS = ("config", "runs", "grid", "seeds")
_OF_THE_SPLIT = re.compile(r"data(\.(root|split_.*|group_by|format|sample.*|class_path))?")


@dataclass
class Sweep:
    name: str
    configs: list[str]
    runs: dict[str, dict[str, Any]] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=list)

    def variants(self, common: list[str]) -> dict[str, list[str]]:
        """Each run's options, by its title. `common` are those that all share."""
        swept = {*self.grid, *(key for settings in self.runs.values() for key in settings)}
        fixed = {word.lstrip("-").partition("=")[0] for word in common if word.startswith("--")}
        for key in swept:
            require(
                not _OF_THE_SPLIT.fullmatch(key),
                f"{key} cannot be swept: a sweep's runs share one data set and one split.",
            )
            require(key != "seed_everything", "Give the seeds with --seeds, as --seeds 0,1,2.")
            require(key not in fixed, f"--{key} is swept. Change its values with --grid {key}=A,B.")
        count = math.prod(map(len, (self.runs or [0], self.seeds or [0], *self.grid.values())))
        require(count <= MOST_RUNS, f"That is {count} runs, and the limit is {MOST_RUNS}.")
        require(
            count > 1, "Give something to sweep, as --grid model.lr=0.001,0.003 or --seeds 0,1,2."
        )
        variants = {}
        for name, settings in (self.runs or {"": {}}).items():
            for values in itertools.product(*self.grid.values()):
                point = dict(zip(self.grid, values, strict=True))
                words = [
                    f"{key.rpartition('.')[2]}={option_text(value)}" for key, value in point.items()
                ]
                title = " ".join([name, *words]).strip() or self.name
                require(title not in variants, f"'{title}' comes twice. Give each value once.")
                variants[title] = [f"--{k}={option_text(v)}" for k, v in (settings | point).items()]
        return variants


def read_sweep(configs: list[str]) -> Sweep:
    """Plan a sweep of these configs. The first may be a sweep file, which names its own config."""
    first = Path(configs[0]).expanduser()
    path = first if first.is_file() else shipped("sweeps").get(first.stem)
    try:
        content = path and yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} cannot be read as YAML: {error}") from error
    if not (path and isinstance(content, dict) and content.keys() & set(_KEYS)):
        return Sweep(first.stem, configs)
    for key in content.keys() - set(_KEYS):
        raise unknown_name(f"key in {path}:", str(key), _KEYS)
    runs = content.get("runs") or {}
    grid = content.get("grid") or {}
    seeds = content.get("seeds") or []
    faults = {
        "`config` names the config that all runs start from": isinstance(
            content.get("config"), str
        ),
        "`runs` maps names to settings": isinstance(runs, dict)
        and all(isinstance(run, dict | None) for run in runs.values()),
        "`grid` maps settings to lists of values": isinstance(grid, dict)
        and all(isinstance(axis, list) and axis for axis in grid.values()),
        "`seeds` lists whole numbers": isinstance(seeds, list)
        and all(type(x) is int for x in seeds),
    }
    require(
        all(faults.values()),
        f"In {path}, {comma_list(k for k, holds in faults.items() if not holds)}.",
    )
    beside = path.parent / content["config"]
    base = str(beside) if beside.is_file() else content["config"]
    runs = {str(name): {str(k): v for k, v in (run or {}).items()} for name, run in runs.items()}
    return Sweep(path.stem, [base, *configs[1:]], runs, {str(k): v for k, v in grid.items()}, seeds)
