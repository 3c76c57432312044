"""Seconds from launch to the end of the third epoch on 12 MP JPEGs, beside Ultralytics."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

import lightning_plants as lp
from benchmarks import common
from benchmarks.common import Figure

PEER = "ultralytics"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--photos", type=int, default=128, help="to train on; a quarter more validate"
    )
    parser.add_argument("--size", type=int, default=640 if torch.cuda.is_available() else 320)
    parser.add_argument("--batch", type=int, default=16)


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        root, counts = Path(name, "data"), {"train": args.photos, "val": args.photos // 4}
        common.write_synthetic_folder(root, counts, (4000, 3000))
        seconds = common.train_equal_model(root, args.size, args.batch, 3).epochs[-1]["seconds"]
        job = {"imgsz": args.size, "batch": args.batch, "epochs": 3, "seed": seed}
        for title, options in (("defaults", {}), ("RAM cache", {"cache": "ram"})):
            peer = common.train_peer(lp.read_dataset(root), Path(name, title), **job, **options)
            yield Figure(
                f"Seconds, against its {title}", seconds, peer["epochs"][-1]["seconds"], "less"
            )
