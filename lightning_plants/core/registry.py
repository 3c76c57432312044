"""Names to factories, for backbones, necks, heads, tasks, augmentations and data sets."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from lightning_plants.core.errors import USER_MODULES, UserError, raised_in_user_code, unknown_name

Factory = Callable[..., Any]


def is_import_path(name: str) -> bool:
    """Whether using this name would run `module:factory`."""
    return ":" in name


class Registry:
    """Finds a factory by decorator, entry point, `module:factory` or `<family>/<name>`.

    Args:
        kind: What is registered, as messages call it.
        builtins: The module whose import registers the shipped factories.
    """

    def __init__(self, kind: str, builtins: str) -> None:
        self.kind = kind
        self.group = f"lightning_plants.{kind}s"
        self._builtins = builtins
        self._factories: dict[str, Factory] = {}

    def register[F: Factory](self, name: str) -> Callable[[F], F]:
        """Decorate a class or function. A name that ends in `/` serves every name below it."""

        def add(factory: F) -> F:
            import_module(self._builtins)
            known = self._factories.get(name)
            # The same definition may come again: a notebook cell is run twice.
            if known is not None and _origin(known) != _origin(factory):
                raise UserError(
                    f"The {self.kind} name '{name}' is taken by {_origin(known)}. Choose another."
                )
            self._factories[name] = factory
            return factory

        return add

    def registered(self) -> Mapping[str, Factory]:
        """The factories so far, in the order of their registration."""
        import_module(self._builtins)
        return self._factories

    def names(self) -> list[str]:
        """Every registered or installed name; families are left out."""
        installed = entry_points(group=self.group).names
        return sorted(name for name in {*self.registered(), *installed} if not name.endswith("/"))

    def find(self, name: str) -> Factory:
        """The factory that `name` stands for."""
        factory = self._find(name)
        if (module := getattr(factory, "__module__", "")) and not is_shipped(factory):
            USER_MODULES.add(module)
        return factory

    def _find(self, name: str) -> Factory:
        import_module(self._builtins)
        family, slash, member = name.partition("/")
        if is_import_path(name):
            return self._import(name)
        if slash and family + slash in self._factories:
            return partial(self._factories[family + slash], member)
        if name in self._factories:
            return self._factories[name]
        for entry in entry_points(group=self.group, name=name):
            return entry.load()
        families = "".join(f"{key}<name> or " for key in self._factories if key.endswith("/"))
        raise unknown_name(self.kind, name, self.names(), f"Or give {families}module:factory.")

    def portable_name(self, name: str) -> str:
        """The registered name of a `module:factory`, if it has one, for use in model files."""
        if not is_import_path(name):
            return name
        factory = self.find(name)
        return next((key for key, known in self._factories.items() if known is factory), name)

    def takes(self, name: str, argument: str) -> bool:
        """Whether a factory names this argument."""
        return argument in inspect.signature(self.find(name)).parameters

    def create(self, name: str, options: Mapping[str, Any], **offered: Any) -> Any:
        """Call a factory with the user's `options`, and the `offered` arguments that it names."""
        factory = self.find(name)
        parameters = inspect.signature(factory).parameters
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            for option in options.keys() - parameters.keys():
                raise unknown_name(f"{name} option", option, parameters.keys() - offered.keys())
        wanted = {key: value for key, value in offered.items() if key in parameters}
        try:
            return factory(**{**wanted, **options})
        except (TypeError, ValueError) as error:
            if raised_in_user_code(error):
                raise
            raise UserError(
                f"The {self.kind} '{name}' cannot be built with the options {dict(options)}: "
                f"{error}. Check --model.{self.kind}_options against its arguments."
            ) from error

    def _import(self, path: str) -> Factory:
        module, _, attribute = path.partition(":")
        module = module.removesuffix(".py")
        # A console script does not look in the working folder, where users keep such a file.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        if not module.startswith("lightning_plants."):
            USER_MODULES.add(module)
        try:
            return getattr(import_module(module), attribute)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            if raised_in_user_code(error):
                raise
            raise UserError(
                f"Cannot import the {self.kind} '{path}': {error}. Write it as module:factory, "
                "with the module in the working folder or on PYTHONPATH."
            ) from error


def is_shipped(factory: Factory) -> bool:
    """Whether a factory is this package's own."""
    defined = factory.func if isinstance(factory, partial) else factory
    return getattr(defined, "__module__", "").startswith("lightning_plants.")


def _origin(factory: Factory) -> str:
    return f"{factory.__module__}:{getattr(factory, '__qualname__', factory)}"


BACKBONES = Registry("backbone", "lightning_plants.backbones")
NECKS = Registry("neck", "lightning_plants.heads")
HEADS = Registry("head", "lightning_plants.heads")
DECODERS = Registry("decoder", "lightning_plants.heads")  # of masked autoencoders
REGISTRIES = {registry.kind: registry for registry in (BACKBONES, NECKS, HEADS)}
DATASETS = Registry("dataset", "lightning_plants.datamodules.named_sets")
TASKS = Registry("task", "lightning_plants.tasks")
AUGMENTATIONS = Registry("augmentation", __name__)  # users' own; the shipped ones run fused
OPTIMIZERS = Registry("optimizer", __name__)  # likewise, as module:factory
SCHEDULES = Registry("schedule", __name__)

register_dataset = DATASETS.register
register_backbone = BACKBONES.register
register_neck = NECKS.register
register_head = HEADS.register
register_task = TASKS.register
register_augmentation = AUGMENTATIONS.register
