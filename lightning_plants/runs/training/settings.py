"""A run's settings, through LightningCLI: configs, then their sample blocks, then the options."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, Namespace
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from omegaconf.errors import OmegaConfBaseException

from lightning_plants.core.errors import UserError, did_you_mean
from lightning_plants.core.registry import BACKBONES, DATASETS, HEADS, REGISTRIES, is_import_path
from lightning_plants.datamodules.module import PlantData
from lightning_plants.models.file import ModelFile
from lightning_plants.models.model import needs_of
from lightning_plants.runs.training.devices import as_list
from lightning_plants.runs.training.recipes import FORMAT_VERSION, Recipe
from lightning_plants.tasks import Task
from lightning_plants.training.schedule import epochs_for

_DEFAULTS = {
    "data": {"class_path": f"{PlantData.__module__}.PlantData"},
    "trainer": {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False},
}


class Settings(LightningCLI):
    """Parses, and builds the task and the data. The trainer is built once the run has a folder."""

    model: Task
    datamodule: PlantData

    def __init__(
        self, recipes: Sequence[Recipe], overrides: Sequence[str], full_size: bool = False
    ) -> None:
        self.full_size = full_size  # passes over the sample blocks
        self.recipes, self.overrides = recipes, _with_class_paths(overrides)
        super().__init__(
            Task,
            PlantData,
            subclass_mode_model=True,
            subclass_mode_data=True,
            run=False,
            # Plain "omegaconf" resolves each file alone, and so misses the command line's values.
            parser_kwargs={
                "parser_mode": "omegaconf+",
                "exit_on_error": False,
                "dump_header": None,
                "allow_abbrev": False,
            },
            seed_everything_default=0,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        full = [[_as_argument(recipe.settings)] for recipe in self.recipes]
        layers, self.config = full, self._parse(full, self.overrides)
        on_sample = self.config.data.init_args.root is None and not self.full_size
        if on_sample and any(recipe.sample for recipe in self.recipes):
            layers = []
            for layer, recipe in zip(full, self.recipes, strict=True):
                layers += [layer, [_as_argument(recipe.sample)]]
            self.config = self._parse(layers, self.overrides)
        self._take_backbone_from_weights(layers)
        self._forget_options_of_replaced_parts(layers)
        if (model := self.config.model.init_args).weights:
            model.weights = str(Path(model.weights).expanduser().absolute())
        data = self.config.data.init_args
        if data.root:  # so that the saved config works from any folder
            data.root = str(Path(data.root).expanduser().absolute())
        if data.get("split_file") and Path(data.split_file).expanduser().is_file():
            data.split_file = str(Path(data.split_file).expanduser().absolute())

    def _take_backbone_from_weights(self, layers: list[list[str]]) -> None:
        """`--model.weights` overrules the configs' backbone, but not the command line's."""
        model = self.config.model.init_args
        if model.weights is None:
            return
        saved = ModelFile.read(model.weights)
        typed = any(re.match(r"--model\.(init_args\.)?backbone(=|$)", w) for w in self.overrides)
        names_it = is_import_path(model.backbone or "") and (
            BACKBONES.portable_name(model.backbone) == saved.architecture.backbone
        )
        name = model.backbone if typed or names_it else saved.trusted_name("backbone")
        self.overrides = [
            f"--model.init_args.backbone={name}",
            "--model.init_args.backbone_options=null",
            *self.overrides,
        ]
        self.config = self._parse(layers, self.overrides)

    def _forget_options_of_replaced_parts(self, layers: list[list[str]]) -> None:
        """Options belong to the backbone, neck or head that was named when they were given."""
        final = self.config.model.init_args
        kept: list[list[str]] = []
        named: dict[str, str] = {}
        for layer in layers:
            model = yaml.safe_load(layer[0].removeprefix("--config=")).get("model")
            own = model.get("init_args", model) if isinstance(model, dict) else {}
            named |= {kind: own[kind] for kind in REGISTRIES if own.get(kind)}
            stale = [kind for kind, name in named.items() if name != final[kind]]
            forgotten = [f"{kind}_options" for kind in stale]
            if "head" in stale and _has_another_neck(final.head, named.get("neck")):
                forgotten += ["neck", "neck_options"]
            kept.append(layer + [f"--model.init_args.{name}=null" for name in forgotten])
        if kept != layers:
            self.config = self._parse(kept, self.overrides)

    def _parse(self, layers: list[list[str]], overrides: list[str]) -> Namespace:
        words = [_as_argument(_DEFAULTS), *itertools.chain(*layers), *overrides]
        # `${data.image_size}` is as short for `${data.init_args.image_size}` as the option is.
        short = re.compile(r"(\$\{(?:model|data)\.)(?!init_args|class_path)")
        try:
            return self.parser.parse_args([short.sub(r"\1init_args.", word) for word in words])
        except (ArgumentError, OmegaConfBaseException) as error:
            raise UserError(self._explain(str(error))) from error

    def _explain(self, error: str) -> str:
        """jsonargparse's complaint, which can run over many lines, as one message."""
        way_out = "`lightning fit -c CONFIG --help` lists the settings."
        unknown = re.search(r"(?:[Oo]ption|[Kk]ey) '([^']+)' is not|arguments: -*([^\s=]+)", error)
        if unknown is None:
            return f"{_wrong_value(' '.join(error.split()))}. {way_out}"
        name = (unknown[1] or unknown[2]).replace("init_args.", "")
        if (section := re.match(r'Parser key "(\w+)', error)) and not name.startswith(section[1]):
            name = f"{section[1]}.{name}"
        typed = any(name in word.replace("init_args.", "") for word in self.overrides)
        where = "" if typed else f" in {' or '.join(str(r.path) for r in self.recipes)}"
        tasks: list[type] = [Task, *Task.__subclasses__()]
        known = {
            x for task in tasks for x in self._documented(task, PlantData)._option_string_actions
        }
        if f"--{name}" in known:
            return f"'{name}'{where} is not a setting of this config's task. {way_out}"
        return f"Unknown option '{name}'{where}.{did_you_mean(f'--{name}', known)} {way_out}"

    def _documented(self, task: type, data: type) -> LightningArgumentParser:
        parser = LightningArgumentParser(prog="lightning fit", usage="%(prog)s -c CONFIG [options]")
        parser.add_argument("--out", help="The run folder; runs/<config>-<n> if not given.")
        self.add_default_arguments_to_parser(parser)
        for key, kind in (("model", task), ("data", data), ("trainer", Trainer)):
            parser.add_class_arguments(kind, key)
        return parser

    def help(self) -> str:
        """Every setting, explained, with this config's values as the defaults."""
        parser = self._documented(type(self.model), type(self.datamodule))
        values = {"model": self.config.model.init_args, "data": self.config.data.init_args}
        for section, own in {**values, "trainer": self.config.trainer}.items():
            parser.set_defaults({f"{section}.{key}": value for key, value in vars(own).items()})
        return parser.format_help()

    def dump(self) -> str:
        """The resolved settings, as a config that reruns the run."""
        return (
            f"format_version: {FORMAT_VERSION}\n{self.parser.dump(self.config, skip_unset=False)}"
        )

    def _set_seed(self) -> None:
        seed = self.config.seed_everything
        if not 0 <= seed < 2**32:
            raise UserError(f"--seed_everything is {seed}. Give 0 to {2**32 - 1}.")
        super()._set_seed()

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:  # jsonargparse wraps what a class raises
            cause = error.__cause__ if isinstance(error.__cause__, UserError) else error
            raise UserError(str(cause)) from error
        self.model, self.datamodule = self.config_init.model, self.config_init.data
        for name, value in getattr(self.datamodule, "defaults", {}).items():
            if self.config.data.init_args.get(name, value) is None:
                self.config.data.init_args[name] = value  # so that the saved config shows them

    def record_choices(self) -> None:
        """Settle what had to wait for the data, so that the saved config shows it."""
        trainer, data = self.config.trainer, self.datamodule
        if self.model.length and trainer.max_epochs is None and trainer.max_steps < 1:
            epochs = epochs_for(self.model.length, len(data.examples("train")))
            trainer.max_epochs = self.config_init.trainer.max_epochs = epochs
        self.config.data.init_args.image_size = data.preprocessing.image_size
        if "window" in self.config.data.init_args:
            self.config.data.init_args.window = data.window
        for name in ("format", "black_outside"):
            self.config.data.init_args[name] = getattr(data.options, name)

    def make_trainer(self, callbacks: list[Callback], **chosen: Any) -> Trainer:
        """The user's trainer, with `callbacks` before the user's own and `chosen` on top."""
        options = {**vars(self.config_init.trainer), **chosen}
        options["callbacks"] = [*callbacks, *as_list(options["callbacks"])]
        return Trainer(**options)


def _has_another_neck(head: str, neck: str | None) -> bool:
    """Whether this is a shipped head, with a neck of its own other than the config's."""
    factory = HEADS.find(head) if head in HEADS.names() else None
    is_shipped = getattr(factory, "__module__", "").startswith("lightning_plants.")
    return is_shipped and needs_of(factory, head, {}).default_neck != neck


def _wrong_value(error: str) -> str:
    """The setting and what it takes, out of jsonargparse's account of each type that it tried."""
    keys = re.findall(r'Parser key "([\w.]+)"', error)
    innermost = error.rpartition('Parser key "')[2]
    expected = re.findall(r"Expected an? (?:<class ')?(?:typing\.)?(\w+(?:\[.*?\])?)", innermost)
    given = re.search(r"(?:Got|Given) value: (.*?)(?: - |$| Given value)", innermost)
    kinds = dict.fromkeys(kind for kind in expected if kind != "NoneType")
    if not (keys and kinds and given):
        return error[:600].rstrip(".")
    return f"{'.'.join(keys)} takes {' or '.join(kinds)}, not '{given[1]}'"


def _with_class_paths(overrides: Sequence[str]) -> list[str]:
    """LightningCLI takes a class for `--data`. A registered name stands for one."""
    words = [
        part for w in overrides for part in (w.split("=", 1) if w.startswith("--data=") else [w])
    ]
    for place, (option, name) in enumerate(itertools.pairwise(words), 1):
        if option == "--data" and re.fullmatch(r"[\w-]+|[\w.]+:\w+", name):
            found = DATASETS.find(name)
            words[place - 1 : place + 1] = "--data:keep", f"{found.__module__}.{found.__name__}"
    return words


def _as_argument(settings: dict[str, Any]) -> str:
    return f"--config={yaml.safe_dump(settings, sort_keys=False)}"
