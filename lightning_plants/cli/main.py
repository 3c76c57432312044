"""Picks the command, and turns a user's error into one message. It imports nothing heavy."""

import argparse
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from lightning_plants import __version__
from lightning_plants.core.errors import UserError, did_you_mean, unknown_name

# name: (module, function, what it does)
COMMANDS = {
    "fit": ("fit", "main", "Train a model: lightning fit -c detect --data.root DIR"),
    "validate": ("score", "validate", "Score a trained model on the validation split"),
    "test": ("score", "test", "Score a trained model on the test split"),
    "predict": ("predict", "main", "Run a model on photos, videos or a camera"),
    "export": ("export", "main", "Write a model as an ONNX file, in float32 or int8"),
    "deficit": ("deficit", "main", "Find the dry share of a green wall, in frames or by camera"),
    "crossval": ("crossval", "main", "Cross-validate a config: a fresh model for each fold"),
    "sweep": ("sweep", "main", "Train a grid of settings and seeds on one split, and compare them"),
    "compare": ("compare", "main", "Compare runs, with paired differences and their intervals"),
    "explain": ("explain", "main", "Show what a model sees: activation maps, attention, features"),
    "app": ("app", "main", "Recognise and label photos in the browser"),
    "audit": ("audit", "main", "Check a folder: its format, counts, faults, groups and leaks"),
    "profile": ("profile", "main", "Measure a model's parameters, MACs, latency and memory"),
    "list": ("listing", "main", "List the backbones, necks, heads and configs"),
}


class Parser(argparse.ArgumentParser):
    """A command's arguments, whose mistakes are `UserError`s."""

    def __init__(self, command: str, **options: Any) -> None:
        options.setdefault("description", COMMANDS[command][2])
        super().__init__(f"lightning {command}", allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        unknown = message.partition("unrecognized arguments: ")[2].replace("=", " ").split()
        hint = did_you_mean(unknown[0], self._option_string_actions) if unknown else ""
        raise UserError(f"{message}.{hint} See `{self.prog} --help`.")


def main(args: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    command, *rest = (sys.argv[1:] if args is None else args) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: lightning COMMAND [--help] ...\n\nTrain plant-image models.\n")
        print("\n".join(f"  {name:10}{about}" for name, (_, _, about) in COMMANDS.items()))
        return 0
    if command == "--version":
        print(f"lightning_plants {__version__}")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name need not fit the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and samples are millions of lasting objects, which the collector would walk again
    # and again. Training turns it back on.
    gc.disable()
    try:
        if command not in COMMANDS:
            raise unknown_name("command", command, COMMANDS)
        module, function, _ = COMMANDS[command]
        return getattr(import_module(f"{__package__}.{module}"), function)(rest) or 0
    except BrokenPipeError:
        return 1
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    finally:
        gc.enable()
