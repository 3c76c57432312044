"""Training images a second, beside Ultralytics' YOLOv5s at the same MACs."""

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
    on_gpu = torch.cuda.is_available()
    parser.add_argument("root", type=Path, help="a folder of boxes")
    parser.add_argument("--size", type=int, default=640 if on_gpu else 320)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=12 if on_gpu else 3)


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    dataset = lp.read_dataset(args.root, "detect")
    run = common.train_equal_model(args.root, args.size, args.batch, args.epochs, *args.fit_options)
    settings: dict[str, dict] = {"its RAM cache": {"cache": "ram"}}
    if torch.cuda.is_available():
        best = {"cache": "ram", "workers": 16, "compile": True}
        settings = {"its defaults": {}, "its best settings": best}
    for title, options in settings.items():
        job = {"imgsz": args.size, "batch": args.batch, "epochs": args.epochs, "seed": seed}
        with tempfile.TemporaryDirectory() as name:
            peer = common.train_peer(dataset, Path(name), **job, **options)
        common.check_equal_macs(common.equal_model(dataset.class_names, args.size), peer["macs"])
        yield Figure(
            f"Images a second, against {title}",
            run.steady_rate,
            common.steady_rate(peer["epochs"]),
        )
