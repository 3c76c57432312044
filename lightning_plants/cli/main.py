"""Picks the command, and turns a user's error into one message. It imports nothing heavy."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from lightning_plants.core import errors
from lightning_plants.core.messages import spelling
from lightning_plants.core.version import __version__

# name: (the module with the function of that name, what it does)
COMMANDS = {
    "fit": ("training", "Train a model: lightning fit -c detect --data.root DIR"),
    "validate": ("models", "Score a trained model on the validation split"),
    "test": ("models", "Score a trained model on the test split"),
    "predict": ("models", "Run a model on photos, videos or a camera"),
    "measure": ("measure", "Measure objects: area, length, shape, colour and severity"),
    "marker": ("measure", "Write the printed marker that gives photos a scale"),
    "export": ("models", "Write a model as an ONNX file, in float32 or int8"),
    "deficit": ("deficit", "Find the dry share of a green wall, in frames or by camera"),
    "crossval": ("training", "Cross-validate a config: a fresh model for each fold"),
    "sweep": ("training", "Train a grid of settings and seeds on one split, and compare them"),
    "compare": ("models", "Compare runs, with paired differences and their intervals"),
    "explain": ("models", "Show what a model sees: activation maps, attention, features"),
    "app": ("folders", "Recognise and label photos in the browser"),
    "audit": ("folders", "Check a folder: its format, counts, faults, groups and leaks"),
    "profile": ("training", "Measure a model's parameters, MACs, latency and memory"),
    "doctor": ("folders", "Check this machine, and print what a bug report needs"),
    "list": ("folders", "List the backbones, necks, heads, tasks and configs"),
}
_ENDING_AT_ONCE = {"predict", "measure", "validate", "test", "export", "explain"}
_USAGE = """usage: lightning COMMAND [--help] [--debug] ...

Train plant-image models. --debug shows an error's traceback.
"""


def console() -> NoReturn:
    """Run this process's command line, and end it.

    Python needs seconds to take torch's modules apart. The commands that use a model skip that,
    once threads and exit handlers are done. In training, a user's callback may need it to close
    a file.
    """
    code = None

    def leave() -> None:
        if code == 0:
            sys.stdout.flush()
            os._exit(0)

    if _ENDING_AT_ONCE.intersection(sys.argv[1:2]):
        atexit.register(leave)  # before any library's handler, and so it runs after them
    raise SystemExit(code := main())


def main(args: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    words = list(sys.argv[1:] if args is None else args)
    if "--debug" in words:
        words.remove("--debug")
        os.environ[errors.DEBUG] = "1"  # which the processes of ranks and folds inherit
    command, *rest = words or ["--help"]
    if command in ("-h", "--help"):
        print(_USAGE, *(f"  {name:10}{about}" for name, (_, about) in COMMANDS.items()), sep="\n")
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
        with spelling("flags"):
            return _run(command, rest)
    except BrokenPipeError:
        return 1
    except (errors.UserError, OSError) as error:
        if errors.raised_in_user_code(error):
            raise
        errors.print_traceback_if_debugging(error)
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    finally:
        gc.enable()


def _run(command: str, args: list[str]) -> int:
    from lightning_plants.cli.options import Parser

    if command not in COMMANDS:
        raise errors.unknown_name("command", command, COMMANDS)
    module, about = COMMANDS[command]
    function = getattr(import_module(f"{__package__}.{module}"), f"{command}_command")
    return function(Parser(command, about), args)
