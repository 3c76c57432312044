"""Arguments that several commands take, and printing what a command returns."""

import argparse
import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

import lightning_plants
from lightning_plants.core.errors import UserError, did_you_mean

INCOMPLETE = 3  # the exit code of a command that did all but some photos, or some runs

_STRUCTURED = ("split_shares", "split_seed", "mask_classes", "value_range")


class Parser(argparse.ArgumentParser):
    """A command's arguments, named as its function's. Those that are not typed are left out."""

    def __init__(self, command: str, description: str) -> None:
        super().__init__(
            f"lightning {command}",
            description=description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            conflict_handler="resolve",
        )

    def error(self, message: str) -> NoReturn:
        unknown = message.partition("unrecognized arguments: ")[2].replace("=", " ").split()
        hint = did_you_mean(unknown[0], self._option_string_actions) if unknown else ""
        raise UserError(f"{message}.{hint} See `{self.prog} --help`.")

    def option(
        self, flag: str, metavar: str, about: str, kind: Callable[[str], Any] = str, **more: Any
    ) -> None:
        """Add an option with a value. `--data.root` is the function's `root`."""
        more.setdefault("dest", flag.lstrip("-").rpartition(".")[2])
        self.add_argument(*flag.split(), metavar=metavar, help=about, type=kind, **more)

    def switch(self, flag: str, about: str) -> None:
        self.add_argument(flag, action="store_true", help=about)

    def model(
        self,
        about: str = "a run folder, a model file or an .onnx file",
        name: str = "model",
        **more: Any,
    ) -> None:
        """Add MODEL, with the options that name a user's own parts."""
        self.add_argument(name, metavar="MODEL", help=about, **more)
        for kind in ("backbone", "neck", "head"):
            self.option(f"--model.{kind}", "MODULE:FACTORY", f"where to find a {kind} of your own")

    def device(self) -> None:
        self.option("--device", "DEVICE", "cpu, cuda or cuda:N; by default a GPU if there is one")

    def json(self, about: str = "print one JSON object") -> None:
        self.switch("--json", about)

    def data_options(self, *starts: str) -> None:
        """Add the `--data.*` options that say how a folder is read: all, or those that start so."""
        from lightning_plants.datamodules.options import Options

        for name, about in re.findall(r"(\w+): (.+)", Options.__doc__ or ""):
            kind = structured if name in _STRUCTURED else str
            if name.startswith(starts or ""):
                self.option(f"--data.{name}", "X", about, kind)

    def call(self, function: str, args: list[str]) -> int:
        """Parse, call the package's function of this name, and print what it returns."""
        arguments = vars(self.parse_intermixed_args(args))
        as_json = arguments.pop("json", False)
        return show(getattr(lightning_plants, function)(**arguments), as_json)


def structured(text: str) -> Any:
    """Parse a list, a mapping or a number."""
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not valid YAML") from error


def show(outcome: Any, as_json: bool = False) -> int:
    """Print a function's `Outcome`, if it returned one, and give the exit code."""
    if not isinstance(outcome, dict):
        return 0
    print(json.dumps(outcome) if as_json else outcome)
    return 0 if outcome.is_complete else INCOMPLETE  # type: ignore[attr-defined]
