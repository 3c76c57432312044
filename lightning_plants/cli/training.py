"""The commands that take a config. Options that they do not know are that config's settings."""

import argparse
import re
from typing import Any

import lightning_plants as lp
from lightning_plants.cli.options import Parser, show, structured
from lightning_plants.configs import shipped

_SETTINGS = """\
Any setting of the config can be given as an option, for example:
  --data.root DIR           your images and labels; without it, a synthetic sample
  --data.image_size N       --data.batch_size N
  --model.backbone NAME     --model.neck NAME     --model.head NAME
  --model.pretrained false  train from scratch; or give a folder of weights
  --model.weights RUN       start from a run of your own, with its parts
  --model.lr X              --trainer.max_epochs N     --seed_everything N
  --trainer.devices N       train on N GPUs
  --print_config            show every setting, and do not train
`lightning fit -c CONFIG --help` explains them all."""
_ALWAYS_RESUMES = "may be given, though it always goes on"


def _call(parser: Parser, function: str, args: list[str]) -> int:
    """Parse, and then call the package's function, unless only the help or the config is wanted."""
    parser.epilog, about = _SETTINGS, f"a YAML file, or one of: {', '.join(shipped())}"
    parser.add_argument("-c", "--config", action="append", default=[], help=about)
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    parser.add_argument("--print_config", action="store_true", help=argparse.SUPPRESS)
    known, settings = parser.parse_known_args(args)
    arguments = vars(known)
    if "help" in arguments and not known.config:
        parser.print_help()
    elif arguments.keys() & {"help", "print_config"}:
        from lightning_plants.runs.sweep_plan import read_sweep
        from lightning_plants.runs.training.request import Request, config_list

        configs = (
            read_sweep(config_list(known.config)).configs if function == "sweep" else known.config
        )
        resolved = Request.of(configs, args=settings).settings(full_size=function == "profile")
        print(f"{resolved.help()}\n" if "help" in arguments else resolved.dump(), end="")
    else:
        if function != "fit":
            arguments.pop("resume", None)
        if function == "profile" and settings and not known.config:
            arguments["source"] = settings.pop(0)
        if "grid" in arguments:
            arguments["grid"] = dict(known.grid)
        if "seeds" in arguments:
            arguments["seeds"] = [seed for part in known.seeds for seed in part]
        as_json = arguments.pop("json", False)
        return show(getattr(lp, function)(**arguments, args=settings), as_json)
    return 0


def fit_command(parser: Parser, args: list[str]) -> int:
    parser.option("--out", "DIR", "the run folder (default: runs/<config>-<n>)")
    about = "also write each validation and test image's prediction to predictions.csv"
    parser.switch("--predictions", about)
    parser.switch("--resume", "go on from the run's last checkpoint; start afresh if it has none")
    about = "between checkpoints (default: 60, or more if saving takes over 2%% of the time)"
    parser.option("--save_every", "SECONDS", about, float)
    return _call(parser, "fit", args)


def crossval_command(parser: Parser, args: list[str]) -> int:
    parser.option("--out", "DIR", "the folder (default: runs/<config>-crossval-<n>)")
    parser.option("--folds", "N", "how many (default: 10)", int)
    parser.switch("--resume", _ALWAYS_RESUMES)
    return _call(parser, "crossval", args)


def sweep_command(parser: Parser, args: list[str]) -> int:
    parser.description = (
        f"{parser.description}.\n-c also takes a sweep file: {', '.join(shipped('sweeps'))}"
    )
    parser.option("--out", "DIR", "the folder (default: runs/<config>-sweep-<n>)")
    about = "a setting and its values; repeat it for each axis"
    parser.option("--grid", "KEY=A,B", about, _axis, action="extend", nargs="+")
    parser.option("--seeds", "0,1,2", "run each with these", _seeds, nargs="+")
    parser.switch("--resume", _ALWAYS_RESUMES)
    return _call(parser, "sweep", args)


def profile_command(parser: Parser, args: list[str]) -> int:
    parser.usage = "%(prog)s (-c CONFIG [settings] | MODEL) [options]"
    parser.option("--classes", "K", "by default, those of the data", int)
    parser.option("--threads", "N", "by default, all cores", int)
    parser.device()
    parser.option("--images", "N", "to time (default: 25)", int)
    about = "a model's known speed on your edge device, and its GMACs (default: a Jetson Nano's)"
    parser.add_argument("--edge", type=float, nargs=2, metavar=("FPS", "GMACS"), help=about)
    parser.json()
    return _call(parser, "profile", args)


def _axis(text: str) -> tuple[str, list[Any]]:
    """Parse `model.lr=0.001,0.003`, whose values are those of a YAML list."""
    key, _, values = text.partition("=")
    if not (key and (listed := structured(f"[{values}]"))):
        raise argparse.ArgumentTypeError(f"write it as model.lr=0.001,0.003, not '{text}'")
    return key.strip().lstrip("-"), listed


def _seeds(text: str) -> list[int]:
    if not re.fullmatch(r"\[?\s*\d+([\s,]+\d+)*\s*\]?", text):
        raise argparse.ArgumentTypeError(f"give them as 0,1,2, not '{text}'")
    return list(map(int, re.findall(r"\d+", text)))
