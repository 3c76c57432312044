"""`lightning fit`: its own arguments. The rest go to LightningCLI."""

import argparse
from pathlib import Path

from lightning_plants.cli.main import Parser
from lightning_plants.cli.recipes import read_recipe
from lightning_plants.configs import shipped
from lightning_plants.core.errors import UserError
from lightning_plants.training.run_folder import RunFolder

_COMMON = """\
Any setting of the config can be given as an option, for example:
  --data.root DIR           your images and labels; without it, a synthetic sample
  --data.image_size N       --data.batch_size N
  --model.backbone NAME     --model.neck NAME     --model.head NAME
  --model.pretrained false  train from scratch; or give a folder of weights
  --model.lr X              --trainer.max_epochs N     --seed_everything N
  --print_config            show every setting, and do not train
`lightning fit -c CONFIG --help` explains them all."""


def main(args: list[str]) -> None:
    parser = Parser(
        "fit", epilog=_COMMON, add_help=False, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = ", ".join(shipped())
    parser.add_argument(
        "-c", "--config", action="append", default=[], help=f"a YAML file, or one of: {names}"
    )
    parser.add_argument("--out", type=Path, help="the run folder (default: runs/<config>-<n>)")
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    parser.add_argument("--print_config", action="store_true", help=argparse.SUPPRESS)
    own, overrides = parser.parse_known_args(args)
    if own.help and not own.config:
        parser.print_help()
        return
    if not own.config:
        raise UserError(f"Name a config with -c: a YAML file, or one of {names}.")
    recipes = [read_recipe(config) for config in own.config]
    out = own.out and own.out.expanduser()
    if out and not (own.help or own.print_config):
        RunFolder.check_free(out)

    from lightning_plants.cli.settings import Settings
    from lightning_plants.cli.trainer_setup import quieten_lightning
    from lightning_plants.cli.training_run import train

    quieten_lightning()
    settings = Settings(recipes, overrides)
    if own.help:
        print(settings.help())
    elif own.print_config:
        print(settings.dump(), end="")
    else:
        train(settings, out, recipes[0].name)
