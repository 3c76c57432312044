"""Seconds from launch to a table of the objects in a GeoTIFF, beside DeepForest and SAHI.

All three have random weights, which find nothing, and take windows of one side that overlap by a
quarter, at the raster's own resolution. Ours is `detect_fast`, and SAHI's is YOLO26n. Each peer
gets the better of single windows and batches of 8. Ours widens its windows, as it does by default,
and keeps their overlap in pixels.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import lightning_plants as lp
from benchmarks import common, survey
from benchmarks.common import Figure

PEER = "ultralytics"
_PEERS = "SAHI", "DeepForest"
_SCRIPT = Path(__file__).with_name("mosaic_peers.py")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plots", type=int, default=3, help="of 2,048 px, along each side")
    parser.add_argument("--window", type=int, default=416)
    parser.add_argument("--batches", type=int, nargs="+", default=(1, 8))
    parser.add_argument("--peers", nargs="+", choices=_PEERS, default=_PEERS)
    about = "a Python that has deepforest, sahi and ultralytics, whose pins clash with ours"
    parser.add_argument("--peer_python", default=sys.executable, help=about)


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        home, side = Path(name), args.plots * survey.PLOT
        survey.write_field(home, (side, side), [survey.planted(seed)[0]] * survey.KINDS, 1)
        model = common.fast_model(["plant"], args.window)
        lp.save_model(model, file := home / "model.safetensors")
        common.run_peer("untrained", home, model="yolo26n.yaml", size=args.window, classes=1)
        options = f"--tile={args.window}", f"--out={home / 'out'}"
        seconds, _ = common.watched("predict", file, home / "field.tif", *options)
        for peer in args.peers:
            command = args.peer_python, "-P", _SCRIPT, peer, home, args.window
            runs = (common.seconds_of(*command, batch) for batch in args.batches)
            yield Figure(f"Seconds, beside {peer}", seconds, min(runs), "less")
