"""`lightning fit`: its own arguments. The rest go to LightningCLI."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_plants.cli.main import Parser
from lightning_plants.cli.options import number
from lightning_plants.configs import shipped
from lightning_plants.core.errors import require
from lightning_plants.runs.training.devices import is_first_rank
from lightning_plants.runs.training.recipes import read_recipe
from lightning_plants.training.run_folder import CONFIG, RunFolder, is_run

if TYPE_CHECKING:
    from lightning_plants.runs.training.settings import Settings

_COMMON = """\
Any setting of the config can be given as an option, for example:
  --data.root DIR           your images and labels; without it, a synthetic sample
  --data.image_size N       --data.batch_size N
  --model.backbone NAME     --model.neck NAME     --model.head NAME
  --model.pretrained false  train from scratch; or give a folder of weights
  --model.weights RUN       start from a run of your own, with its backbone
  --model.lr X              --trainer.max_epochs N     --seed_everything N
  --trainer.devices N       train on N GPUs
  --print_config            show every setting, and do not train
`lightning fit -c CONFIG --help` explains them all."""


def config_parser(command: str, out: str | None) -> Parser:
    """The arguments of a command that takes a config. `out` explains its --out, if it has one."""
    parser = Parser(
        command,
        epilog=_COMMON,
        add_help=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    about = f"a YAML file, or one of: {', '.join(shipped())}"
    parser.add_argument("-c", "--config", action="append", default=[], help=about)
    if out:
        parser.add_argument("--out", type=lambda text: Path(text).expanduser(), help=out)
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    parser.add_argument("--print_config", action="store_true", help=argparse.SUPPRESS)
    return parser


def read_settings(
    parser: Parser, own: argparse.Namespace, overrides: list[str], full_size: bool = False
) -> "Settings | None":
    """None where the user asked only to be shown the help or the settings."""
    if own.help and not own.config:
        parser.print_help()
        return None
    require(own.config, f"Name a config with -c: a YAML file, or one of {', '.join(shipped())}.")
    recipes = [read_recipe(config) for config in own.config]

    from lightning_plants.runs.training.settings import Settings
    from lightning_plants.runs.training.trainer_setup import quieten_lightning

    quieten_lightning()
    settings = Settings(recipes, overrides, full_size)
    if own.help or own.print_config:
        print(f"{settings.help()}\n" if own.help else settings.dump(), end="")
        return None
    return settings


def main(args: list[str]) -> None:
    parser = config_parser("fit", "the run folder (default: runs/<config>-<n>)")
    about = "also write each validation and test image's prediction to predictions.csv"
    parser.add_argument("--predictions", action="store_true", help=about)
    about = "go on from the run's last checkpoint; start afresh if it has none"
    parser.add_argument("--resume", action="store_true", help=about)
    about = "between checkpoints (default: 60, or more if saving takes over 2%% of the time)"
    parser.add_argument("--save_every", type=number(float, 0), metavar="SECONDS", help=about)
    own, overrides = parser.parse_known_args(args)
    own.resume |= os.environ.get("SLURM_RESTART_COUNT", "0") != "0"  # the job was queued again
    goes_on = own.resume and own.out and is_run(own.out)
    require(
        bool(own.config or own.help or not goes_on),
        f"Name the run's config too: -c {Path(own.out or '', CONFIG)}",
    )
    if own.out and is_first_rank() and not (own.help or own.print_config or goes_on):
        RunFolder.check_free(own.out)
    if settings := read_settings(parser, own, overrides):
        from lightning_plants.runs.fit import train

        train(settings, own)
