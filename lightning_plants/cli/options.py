"""Arguments that several commands take."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning_plants import __version__
from lightning_plants.core.system.files import RESULTS_MARK, write_text

INCOMPLETE = 3  # the exit code of a command that did all but some photos, or some runs


def path(text: str) -> Path:
    return Path(text).expanduser()


def number(kind: type, low: float, high: float = float("inf")) -> Callable[[str], Any]:
    """An argument's type, for a number within limits."""

    def parse(text: str) -> Any:
        wanted = f"{low:g} or more" if high == float("inf") else f"{low:g} to {high:g}"
        wanted = f"a whole number, {wanted}" if kind is int else wanted
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"give {wanted}, not '{text}'")

    return parse


def add_model(parser: argparse.ArgumentParser, about: str, **options: Any) -> None:
    """MODEL, with the options that name a user's own parts."""
    parser.add_argument("model", metavar="MODEL", help=about, **options)
    for kind in ("backbone", "neck", "head"):
        about = f"where to find a {kind} of your own"
        parser.add_argument(f"--model.{kind}", dest=kind, metavar="MODULE:FACTORY", help=about)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one")


def mark_results(out: Path, command: str, **record: Any) -> None:
    """Say in a folder what made it. The readers then pass over it, if it lies among photos."""
    content = {"command": command, "lightning_plants": __version__, **record}
    write_text(out / RESULTS_MARK, json.dumps(content, indent=1, ensure_ascii=False) + "\n")
