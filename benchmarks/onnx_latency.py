"""Milliseconds for one image in ONNX Runtime: `detect_fast` beside YOLO26n, with random weights.

`race` times the trained models, beside their APs.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import lightning_plants as lp
from benchmarks import common
from benchmarks.common import Figure
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Dataset
from lightning_plants.core.system.threads import cores
from lightning_plants.inference.onnx.export import to_onnx

PEER = "ultralytics"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("root", type=Path, help="a folder of boxes")
    parser.add_argument("--size", type=int, default=320)


def latencies(files: list[Path], dataset: Dataset, size: int) -> list[float]:
    """Median milliseconds of each graph in ONNX Runtime, on one validation photo at a time."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = cores(), 3
    canvases = [Preprocessing(size).load(s.path)[0][None] for s in dataset.subset("val")[:20]]
    medians = []
    for file in files:
        session, times = onnxruntime.InferenceSession(file, options), []
        graph_input = session.get_inputs()[0]
        for canvas in canvases * (400 // len(canvases)):
            takes_canvas = graph_input.name == "pixels"
            pixels = (
                canvas
                if takes_canvas
                else np.ascontiguousarray(canvas.transpose(0, 3, 1, 2) / np.float32(255))
            )
            started = time.perf_counter()
            session.run(None, {graph_input.name: pixels})
            times.append(1000 * (time.perf_counter() - started))
        medians.append(statistics.median(times))
    return medians


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    dataset = lp.read_dataset(args.root, "detect")
    names, size = dataset.class_names, args.size
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (ours := home / "ours.onnx").write_bytes(
            to_onnx(common.fast_model(names, size)).SerializeToString()
        )
        common.run_peer("untrained", home, model="yolo26n.yaml", size=size, classes=len(names))
        common.run_peer("export", home, size=size)
        ms, peer_ms = latencies([ours, home / "best.onnx"], dataset, size)
    yield Figure("Milliseconds", ms, peer_ms, "less")
