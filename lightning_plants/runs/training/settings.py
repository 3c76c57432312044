"""A run's settings, through LightningCLI: configs, then their sample blocks, then the options."""

import itertools
import os
import pydoc
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, Namespace
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from omegaconf.errors import OmegaConfBaseException

import lightning_plants
from lightning_plants import tasks
from lightning_plants.core.errors import UserError, did_you_mean, raised_in_user_code, require
from lightning_plants.core.messages import by_caller
from lightning_plants.core.registry import DATASETS, HEADS, REGISTRIES, is_import_path, is_shipped
from lightning_plants.core.run_folder import CONFIG_VERSION
from lightning_plants.datamodules.module import PlantData
from lightning_plants.models.file import ModelFile
from lightning_plants.models.model import needs_of, task_of
from lightning_plants.runs.training import design
from lightning_plants.runs.training.request import Request
from lightning_plants.training.module import PlantModule
from lightning_plants.training.optimizer import CUSTOM

Layer = dict[str, Any]  # settings, as a config holds them

# Imported, so that a config can name one by its class alone.
_MODULES = [getattr(lightning_plants, name) for name in tasks.MODULES]
_FOR_DATALOADERS = {"classes", "image_size"}  # arguments of a module that a folder settles
_PATH_OPTION = re.compile(r"--(data|model)\.(?:init_args\.)?(root|split_file|weights)")
_ESCAPED = "$\ue000{"  # stands in for `\${`, as jsonargparse resolves a value more than once
_DEFAULTS = {
    "data": {"class_path": f"{PlantData.__module__}.PlantData"},
    "trainer": {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False},
}


class Settings(LightningCLI):
    """Parses a request, and builds the module and the data, but not yet the trainer."""

    model: PlantModule
    datamodule: PlantData

    def __init__(self, request: Request, full_size: bool = False) -> None:
        self.request, self.full_size = request, full_size  # which passes over the sample blocks
        self.recipes, self.overrides = request.recipes, _with_class_paths(request.options)
        self._remarks: list[str] = []
        super().__init__(
            PlantModule,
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
        layers = [recipe.settings for recipe in self.recipes]
        self.config = self._parse(layers)
        on_sample = self.config.data.init_args.root is None and not self.full_size
        for recipe in self.recipes if on_sample else ():
            require(
                not recipe.has_empty_root,
                f"`root` is empty in {recipe.path}. Give your folder there or as --data.root; or "
                "remove the line, for the synthetic sample.",
            )
        if on_sample and any(recipe.sample for recipe in self.recipes):
            layers = [
                layer for recipe in self.recipes for layer in (recipe.settings, recipe.sample)
            ]
            self.config = self._parse(layers)
        if self.config.data.init_args.root:
            chosen, self._remarks = design.chosen_layers(self.request, self.config)
            if chosen:
                self.config = self._parse(layers := [layers[0], *chosen, *layers[1:]])
        if self.config.model.init_args.weights:
            layers += self._parts_of_weights()
            self.config = self._parse(layers)
        if (kept := self._without_options_of_replaced_parts(layers)) != layers:
            self.config = self._parse(kept)
        if (model := self.config.model.init_args).weights:
            model.weights = str(Path(model.weights).expanduser().absolute())
        data = self.config.data.init_args
        if data.root:  # so that the saved config works from any folder
            data.root = str(Path(data.root).expanduser().absolute())
        if data.get("split_file") and Path(data.split_file).expanduser().is_file():
            data.split_file = str(Path(data.split_file).expanduser().absolute())

    def _is_overridden(self, name: str) -> bool:
        return any(
            re.match(rf"--model\.(init_args\.)?{name}(=|$)", word) for word in self.overrides
        )

    def _parts_of_weights(self) -> list[Layer]:
        """Layers that put the parts in `weights` over the configs', but under the caller's own.

        A config that names `weights` itself, such as a run's, has chosen its neck and head too.
        """
        model = self.config.model.init_args
        saved, kinds = ModelFile.read(model.weights), ["backbone"]
        if self._is_overridden("weights") and self._can_take_head_of(saved):
            kinds += ["neck", "head"]
        parts: Layer = {}
        for kind in kinds:
            name, saved_name = model[kind] or "", getattr(saved.architecture, kind)
            is_saved = is_import_path(name) and REGISTRIES[kind].portable_name(name) == saved_name
            if not is_saved:
                name = saved_name if self._is_overridden(kind) else saved.trusted_name(kind)
            # The module lays the backbone's options over the saved ones itself.
            options = None if kind == "backbone" else getattr(saved.architecture, f"{kind}_options")
            parts |= {kind: name, f"{kind}_options": options or None}
        return [_model_layer(dict.fromkeys(parts)), _model_layer(parts)]

    def _can_take_head_of(self, saved: ModelFile) -> bool:
        """Whether the weights are of the config's task, and the caller names no other head."""
        module: Any = pydoc.locate(self.config.model.class_path)
        head = self.config.model.init_args.head or module.default_head
        if (
            self._is_overridden("head")
            and module.heads.portable_name(head) != saved.architecture.head
        ):
            return False
        return task_of(module.heads.find(head)).name == saved.task_name

    def _without_options_of_replaced_parts(self, layers: list[Layer]) -> list[Layer]:
        """Drop options that were given for another backbone, neck or head than the final one."""
        final = self.config.model.init_args
        kept: list[Layer] = []
        named: dict[str, str] = {}
        for layer in layers:
            model = layer.get("model")
            arguments = model.get("init_args", model) if isinstance(model, dict) else {}
            named |= {kind: arguments[kind] for kind in REGISTRIES if arguments.get(kind)}
            stale = [kind for kind, name in named.items() if name != final[kind]]
            dropped = [f"{kind}_options" for kind in stale]
            if "head" in stale and _has_another_neck(final.head, named.get("neck")):
                dropped += ["neck", "neck_options"]
            kept += [layer, _model_layer(dict.fromkeys(dropped))] if dropped else [layer]
        return kept

    def _parse(self, layers: list[Layer]) -> Namespace:
        configs = (f"--config={yaml.safe_dump(x, sort_keys=False)}" for x in (_DEFAULTS, *layers))
        words = [*configs, *_with_literal_paths(self.overrides)]
        # `${data.image_size}` is as short for `${data.init_args.image_size}` as the option is.
        short = re.compile(r"(\$\{(?:model|data)\.)(?!init_args|class_path)")
        words = [short.sub(r"\1init_args.", word.replace("\\${", _ESCAPED)) for word in words]
        try:
            config = self.parser.parse_args(words)
        except (ArgumentError, OmegaConfBaseException) as error:
            raise UserError(self._explain(str(error))) from error
        for key, value in list(config.items()):
            if isinstance(value, str) and _ESCAPED in value:
                config[key] = value.replace(_ESCAPED, "${")
        return config

    def _explain(self, error: str) -> str:
        """Turn jsonargparse's complaint, which can run over many lines, into one message."""
        way_out = by_caller(
            "`lightning fit -c CONFIG --help` lists the settings.",
            "`help(lp.PlantModule)` and `help(lp.PlantData)` list the settings.",
        )
        unknown = re.search(r"(?:[Oo]ption|[Kk]ey) '([^']+)' is not|arguments: -*([^\s=]+)", error)
        if unknown is None:
            return f"{_wrong_value(' '.join(error.split()))}. {way_out}"
        name = (unknown[1] or unknown[2]).replace("init_args.", "")
        if (section := re.match(r'Parser key "(\w+)', error)) and not name.startswith(section[1]):
            name = f"{section[1]}.{name}"
        typed = any(name in word.replace("init_args.", "") for word in self.overrides)
        where = "" if typed else f" in {' or '.join(str(r.path) for r in self.recipes)}"
        known = {x for m in _MODULES for x in self._documented(m, PlantData)._option_string_actions}
        shown = by_caller(f"'{name}'", f"--{name}" if "." in name else f"'{name}'")
        if f"--{name}" in known:
            return f"{shown}{where} is not a setting of this config's task. {way_out}"
        return f"Unknown option {shown}{where}.{did_you_mean(f'--{name}', known)} {way_out}"

    def _documented(self, module: type, data: type) -> LightningArgumentParser:
        parser = LightningArgumentParser(prog="lightning fit", usage="%(prog)s -c CONFIG [options]")
        parser.add_argument("--out", help="The run folder; runs/<config>-<n> if not given.")
        self.add_default_arguments_to_parser(parser)
        parser.add_class_arguments(module, "model", skip=_FOR_DATALOADERS)
        for key, kind in (("data", data), ("trainer", Trainer)):
            parser.add_class_arguments(kind, key)
        return parser

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.add_subclass_arguments(
            PlantModule, "model", required=True, skip=_FOR_DATALOADERS, fail_untyped=False
        )
        parser.add_lightning_class_args(PlantData, "data", subclass_mode=True)

    def help(self) -> str:
        """Every setting, explained, with this config's values as the defaults."""
        parser = self._documented(type(self.model), type(self.datamodule))
        values = {"model": self.config.model.init_args, "data": self.config.data.init_args}
        for section, settings in {**values, "trainer": self.config.trainer}.items():
            parser.set_defaults(
                {f"{section}.{key}": value for key, value in vars(settings).items()}
            )
        return parser.format_help()

    def dump(self) -> str:
        """The resolved settings, as a config that reruns the run."""
        text = self.parser.dump(self.config, skip_unset=False, skip_validation=True)
        # Stored configs name the shipped modules by this path, wherever they are defined.
        text = re.sub(r"(class_path: lightning_plants\.tasks)\.\w+\.module\b", r"\1", text)
        text = text.replace("${", "\\${")  # as in a folder's name; nothing is left to resolve
        return f"format_version: {CONFIG_VERSION}\n{text}"

    def _set_seed(self) -> None:
        seed = self.config.seed_everything
        if not 0 <= seed < 2**32:
            raise UserError(f"--seed_everything is {seed}. Give 0 to {2**32 - 1}.")
        super()._set_seed()

    def instantiate_classes(self) -> None:
        objects = self.request.objects

        def make(section: str, kind: type, **arguments: Any) -> Any:
            arguments.pop("applied_instantiation_links", None)
            return kind(**arguments | objects.get(section, {}))

        makers = [
            (partial(make, "model"), PlantModule, True),
            (partial(make, "data"), PlantData, True),
        ]
        try:
            self.config_init = self.parser.instantiate(self.config, instantiators=makers)
        except ValueError as error:  # jsonargparse wraps what a class raises
            cause = error.__cause__ or error
            if raised_in_user_code(cause):
                raise cause from None
            raise UserError(cause if isinstance(cause, UserError) else error) from error
        self.model, self.datamodule = self.config_init.model, self.config_init.data
        self.model.remarks += self._remarks
        vars(self.config_init.trainer).update(objects.get("trainer", {}))
        for name in objects.get("model", {}).keys() & {"optimizer", "schedule"}:
            self.config.model.init_args[name] = CUSTOM
        if "augment" in objects.get("data", {}):
            self.config.data.init_args.augment = list(self.datamodule.augment.probs)
        for name, value in getattr(self.datamodule, "defaults", {}).items():
            if self.config.data.init_args.get(name, value) is None:
                self.config.data.init_args[name] = value  # so that the saved config shows them

    def record_choices(self) -> None:
        """Settle what had to wait for the data, so that the saved config shows it."""
        trainer, data = self.config.trainer, self.datamodule
        if self.model.length and trainer.max_epochs is None and trainer.max_steps < 1:
            epochs = self.model.chosen_epochs(data)
            trainer.max_epochs = self.config_init.trainer.max_epochs = epochs
        self.config.data.init_args.image_size = data.preprocessing.image_size
        if value_range := data.preprocessing.value_range:
            self.config.data.init_args.value_range = list(map(float, value_range))
        for name in ("bands", "match_radius"):
            if (value := getattr(data.preprocessing, name)) and name in self.config.data.init_args:
                self.config.data.init_args[name] = list(value) if name == "bands" else value
        if "window" in self.config.data.init_args:
            self.config.data.init_args.window = data.window
        for name in ("format", "black_outside"):
            self.config.data.init_args[name] = getattr(data.options, name)


def _model_layer(arguments: Layer) -> Layer:
    return {"model": {"init_args": arguments}}


def _has_another_neck(head: str, neck: str | None) -> bool:
    """Whether this is a shipped head, with a neck of its own other than the config's."""
    factory = HEADS.find(head) if head in HEADS.names() else None
    return (
        factory is not None
        and is_shipped(factory)
        and needs_of(factory, head, {}).default_neck != neck
    )


def _wrong_value(error: str) -> str:
    """Name the setting and what it takes, from jsonargparse's account of the types it tried."""
    keys = re.findall(r'Parser key "([\w.]+)"', error)
    innermost = error.rpartition('Parser key "')[2]
    expected = re.findall(r"Expected an? (?:<class ')?(?:typing\.)?(\w+(?:\[.*?\])?)", innermost)
    value = re.search(r"(?:Got|Given) value: (.*?)(?: - |$| Given value)", innermost)
    kinds = dict.fromkeys(kind for kind in expected if kind != "NoneType")
    if not (keys and kinds and value):
        return error[:600].rstrip(".")
    name = ".".join(keys)
    return f"{by_caller(name, '--' + name)} takes {' or '.join(kinds)}, not '{value[1]}'"


def _with_literal_paths(words: Sequence[str]) -> list[str]:
    """Keep `: `, `#` or `${x}` in the name of a file that exists from being read as syntax."""
    literal, rest = [], list(words)
    while rest:
        option, equals, value = (word := rest.pop(0)).partition("=")
        match = _PATH_OPTION.fullmatch(option)
        path = value if equals else "".join(rest[:1])
        if match and path and os.path.lexists(Path(path).expanduser()):
            rest = rest if equals else rest[1:]
            layer = {match[1]: {"init_args": {match[2]: path.replace("${", "\\${")}}}
            word = f"--config={yaml.safe_dump(layer)}"
        literal.append(word)
    return literal


def _with_class_paths(overrides: Sequence[str]) -> list[str]:
    """Turn a registered name after `--data` into the class path that LightningCLI takes."""
    words = [
        part for w in overrides for part in (w.split("=", 1) if w.startswith("--data=") else [w])
    ]
    for place, (option, name) in enumerate(itertools.pairwise(words), 1):
        if option == "--data" and re.fullmatch(r"[\w-]+|[\w.]+:\w+", name):
            found = DATASETS.find(name)
            words[place - 1 : place + 1] = "--data:keep", f"{found.__module__}.{found.__name__}"
    return words
