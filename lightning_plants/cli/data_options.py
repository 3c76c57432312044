"""`--data.*` for the commands that read a folder without a config."""

import argparse
from typing import Any

import yaml

from lightning_plants.datamodules.options import DATA_OPTIONS

_STRUCTURED = ("split_shares", "split_seed", "mask_classes")


def structured(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not valid YAML") from error


def add_data_options(parser: argparse.ArgumentParser) -> None:
    for name, option in DATA_OPTIONS.items():
        kind = structured if name in _STRUCTURED else str
        about = option.metadata["about"]
        parser.add_argument(f"--data.{name}", dest=name, metavar="X", type=kind, help=about)


def given_data_options(values: dict[str, Any]) -> dict[str, Any]:
    """The data options among `values` that are set."""
    return {name: values[name] for name in DATA_OPTIONS if values.get(name) is not None}
