"""Training images a second of `semantic` on 2:1 photos: stretched to its square, beside padded.

Padded to 512 px, such a photo has 512 x 256 pixels. Stretched to 352 px it has about as many, and
to 512 px, which is the default, twice as many.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import common
from benchmarks.common import Figure

PEER = "lightning_plants"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("root", type=Path, help="a folder of 2:1 photos and their masks")
    parser.add_argument("--steps", type=int, default=6, help="in each of three epochs")


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    settings = common.short_run(args.steps) | {"data__root": args.root, "seed_everything": seed}
    fit = partial(common.fit, "semantic", *args.fit_options, **settings)
    padded = fit(data__resize="letterbox").steady_rate
    yield Figure("Images a second, by default", fit().steady_rate, padded)
    yield Figure("Images a second, at 352 px", fit(data__image_size=352).steady_rate, padded)
