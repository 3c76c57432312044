"""Seconds from launch to a CSV file of the objects in 12 MP JPEGs, beside Ultralytics.

Both models have YOLOv5s' MACs and random weights, which find nothing. The peer gets the better of
single images and batches of 8.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import lightning_plants as lp
from benchmarks import common
from benchmarks.common import Figure

PEER = "ultralytics"
_DIFFERENT = 20  # photos; the others are links to them
_FROM_PYTHON = """import sys, lightning_plants as lp
lp.load(sys.argv[1]).predict(sys.argv[2]).to_pandas().to_csv(sys.argv[3])"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--size", type=int, default=320)
    help_text = "also give our peak memory on this many photos"
    parser.add_argument("--memory_at", type=int, metavar="N", help=help_text)


def linked(originals: list[Path], folder: Path, count: int) -> Path:
    """Fill a new folder with `count` hard links to the originals."""
    folder.mkdir()
    for number in range(count):
        os.link(originals[number % len(originals)], folder / f"{number:06}.jpg")
    return folder


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        common.write_synthetic_folder(home, {"train": _DIFFERENT}, (4000, 3000))
        originals = sorted(home.glob("images/train/*"))
        photos = linked(originals, home / "photos", args.photos)
        model = common.equal_model(["a", "b", "c"], args.size)
        lp.save_model(model, file := home / "model.safetensors")
        peer = common.run_peer("untrained", home, model="yolov5s.yaml", size=args.size, classes=3)
        common.check_equal_macs(model, peer["macs"])

        seconds, peak = common.watched("predict", file, photos, f"--out={home / 'out'}")
        job = {"photos": str(photos), "size": args.size}
        peer_runs = (common.run_peer("predict", home, **job, batch=n) for n in (1, 8))
        peer_seconds = min(run["seconds"] for run in peer_runs)
        megabytes = originals[0].stat().st_size / 1e6
        print(f"{args.photos} photos of {megabytes:.1f} MB: our peak memory is {peak / 1e6:.0f} MB")
        yield Figure("Seconds, by the command", seconds, peer_seconds, "less")
        seconds = common.seconds_of(
            sys.executable, "-c", _FROM_PYTHON, file, photos, home / "a.csv"
        )
        yield Figure("Seconds, from Python", seconds, peer_seconds, "less")
        if args.memory_at and not seed:
            more = linked(originals, home / "more", args.memory_at)
            seconds, peak = common.watched("predict", file, more, f"--out={home / 'again'}")
            print(f"{args.memory_at} photos: {seconds:.0f} s, and {peak / 1e6:.0f} MB")
