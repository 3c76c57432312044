"""A sweep's runs: the named ones, times a grid, from a file and the command line."""

import itertools
import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from lightning_plants.configs import shipped
from lightning_plants.core.errors import UserError, comma_list, require, unknown_name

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
        """Each one's options, by its title. `common` are those that all share."""
        swept = {*self.grid, *(key for own in self.runs.values() for key in own)}
        given = {word.lstrip("-").partition("=")[0] for word in common if word.startswith("--")}
        for key in swept:
            require(
                not _OF_THE_SPLIT.fullmatch(key),
                f"{key} cannot be swept: a sweep's runs share one data set and one split.",
            )
            require(key != "seed_everything", "Give the seeds with --seeds, as --seeds 0,1,2.")
            require(key not in given, f"--{key} is swept. Change its values with --grid {key}=A,B.")
        count = math.prod(map(len, (self.runs or [0], self.seeds or [0], *self.grid.values())))
        require(count <= MOST_RUNS, f"That is {count} runs, and the limit is {MOST_RUNS}.")
        require(
            count > 1, "Give something to sweep, as --grid model.lr=0.001,0.003 or --seeds 0,1,2."
        )
        variants = {}
        for name, own in (self.runs or {"": {}}).items():
            for values in itertools.product(*self.grid.values()):
                point = dict(zip(self.grid, values, strict=True))
                words = [f"{key.rpartition('.')[2]}={_text(value)}" for key, value in point.items()]
                title = " ".join([name, *words]).strip() or self.name
                require(title not in variants, f"'{title}' comes twice. Give each value once.")
                variants[title] = [f"--{k}={_text(v)}" for k, v in (own | point).items()]
        return variants


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def parse_axis(text: str) -> tuple[str, list[Any]]:
    """`model.lr=0.001,0.003`; the values are those of a YAML list."""
    key, _, values = text.partition("=")
    try:
        listed = yaml.safe_load(f"[{values}]")
    except yaml.YAMLError:
        listed = []
    require(bool(key and listed), f"--grid is '{text}'. Write it as model.lr=0.001,0.003.")
    return key.strip().lstrip("-"), listed


def read_sweep(configs: list[str]) -> Sweep:
    """If the first config is a sweep file, its own config stands in its place."""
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
    runs, grid, seeds = (
        content.get("runs") or {},
        content.get("grid") or {},
        content.get("seeds") or [],
    )
    faults = {
        "`config` names the config that all runs start from": isinstance(
            content.get("config"), str
        ),
        "`runs` maps names to settings": isinstance(runs, dict)
        and all(isinstance(own, dict | None) for own in runs.values()),
        "`grid` maps settings to lists of values": isinstance(grid, dict)
        and all(isinstance(own, list) and own for own in grid.values()),
        "`seeds` lists whole numbers": isinstance(seeds, list)
        and all(type(x) is int for x in seeds),
    }
    require(
        all(faults.values()),
        f"In {path}, {comma_list(k for k, holds in faults.items() if not holds)}.",
    )
    beside = path.parent / content["config"]
    base = str(beside) if beside.is_file() else content["config"]
    runs = {str(name): {str(k): v for k, v in (own or {}).items()} for name, own in runs.items()}
    return Sweep(path.stem, [base, *configs[1:]], runs, {str(k): v for k, v in grid.items()}, seeds)
