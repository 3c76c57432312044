"""Time until our detectors reach the final AP of YOLO26n, and the exported ones.

The peer trains with its RAM cache on our split, at the image size that `detect` chooses. Its time
is its whole job's, and its AP that of its best weights, by our evaluator. `detect_fast` starts as
the peer does: from scratch, or from published weights. `detect` has its defaults, so that is an
equal contest only with `--peer_weights`.
"""

import argparse
import json
import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

import lightning_plants as lp
from benchmarks import common
from benchmarks.common import Figure
from benchmarks.onnx_latency import latencies
from lightning_plants.core.samples import Dataset
from lightning_plants.evaluation.detection import score_detections

PEER = "ultralytics"
Curve = list[tuple[float, float]]  # seconds and AP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("roots", type=Path, nargs="+", help="folders of boxes")
    help_text = "a folder in which the peer's runs are kept, and taken from if they are there"
    parser.add_argument("--keep", type=Path, help=help_text)
    parser.add_argument("--plot", type=Path, help="a picture of AP against time")
    parser.add_argument("--peer_weights", type=Path, help="its yolo26n.pt, to start from")
    parser.add_argument("--peer_epochs", type=int, default=100, help="(default: 100)")
    parser.add_argument("--size", type=int, help="of the peer and detect_fast (default: detect's)")
    parser.set_defaults(curves={})


def peer_curve(dataset: Dataset, home: Path, weights: Path | None, **options: Any) -> Curve:
    """The peer's AP against time: of every tenth epoch's weights, and last of the best."""
    if not (home / "train.json").exists():
        model = str(weights.resolve()) if weights else "yolo26n.yaml"
        common.train_peer(dataset, home, model, scored=True, cache="ram", **options)
    result, val, curve = json.loads((home / "train.json").read_text()), dataset.subset("val"), []
    for name, predictions in result["found"].items():
        tables = (torch.tensor(predictions[str(place)]).view(-1, 6) for place in range(len(val)))
        detections = [lp.Detections(rows[:, :4], rows[:, 4], rows[:, 5].long()) for rows in tables]
        seconds = (result if name == "best" else result["epochs"][int(name) - 1])["seconds"]
        curve.append(
            (seconds, score_detections(val, detections, dataset.class_names).overall["map"])
        )
    return sorted(curve)


def exported(dataset: Dataset, run: Path, home: Path, goal: float, size: int) -> Iterator[Figure]:
    """Latency and AP of the exports of the run that trained at the peer's size."""
    common.run_peer("export", home, size=size)
    files = {"float32": run / "model.onnx", "int8": run / "model.int8.onnx"}
    common.lightning("export", run)
    common.lightning("export", run, "--int8", "--max_loss=1")
    *times, peer_ms = latencies([*files.values(), home / "best.onnx"], dataset, size)
    for (kind, file), ms in zip(files.items(), times, strict=True):
        title = f"{dataset.root.name}, exported in {kind}"
        yield Figure(f"{title}, ms", ms, peer_ms, "less")
        yield Figure(
            f"{title}, AP",
            json.loads(common.lightning("validate", file, "--json"))["map"],
            goal,
            "points",
        )


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    for root in args.roots:
        dataset, name = lp.read_dataset(root, "detect"), root.resolve().name
        with tempfile.TemporaryDirectory() as scratch:
            fit = partial(common.fit, data__root=root, seed_everything=seed)
            default, fast = Path(scratch, "detect"), Path(scratch, "detect_fast")
            runs = {"detect": fit("detect", *args.fit_options, out=default)}
            size = args.size or lp.load(default).model.preprocessing.image_size
            start = "pretrained" if args.peer_weights else "from scratch"
            equal = {"model__pretrained": bool(args.peer_weights), "data__image_size": size}
            runs[f"detect_fast, {start}"] = fit("detect_fast", *args.fit_options, out=fast, **equal)

            home = Path(
                args.keep or scratch, name, f"{start}-{size}-{args.peer_epochs}-{seed}"
            ).resolve()
            peer = peer_curve(
                dataset, home, args.peer_weights, imgsz=size, epochs=args.peer_epochs, seed=seed
            )
            curves = args.curves[name] = {f"YOLO26n, {start}": peer}
            seconds, goal = peer[-1]
            for title, run in runs.items():
                curve = curves[title] = [(x["seconds"], x["val/map"]) for x in run.epochs]
                first = next((at for at, score in curve if score >= goal), math.inf)
                yield Figure(f"{name}, {title}, seconds to the peer's AP", first, seconds, "less")
                yield Figure(
                    f"{name}, {title}, whole job, s", run.metrics["seconds"], seconds, "less"
                )
                yield Figure(
                    f"{name}, {title}, final AP", run.metrics["val"]["map"], goal, "points"
                )
            yield from exported(dataset, fast, home, goal, size)
    if args.plot:
        plot(args.curves, args.plot)


def plot(curves: dict[str, dict[str, Curve]], path: Path) -> None:
    from lightning_plants.reports import plots

    with plots.style(curves):
        (figure, panels), handles = plots.panels(len(curves), 3, 3.2), {}
        for axes, (name, runs) in zip(panels, curves.items(), strict=True):
            for (title, curve), colour in zip(runs.items(), ("0.35", *plots.SERIES), strict=False):
                (handles[title],) = axes.plot(*zip(*curve, strict=True), color=colour)
            axes.axhline(next(iter(runs.values()))[-1][1], color="0.6", linestyle=":", linewidth=1)
            axes.set(
                title=name,
                xlabel="seconds from launch",
                ylabel="validation AP",
                xlim=(0, None),
                ylim=(0, None),
            )
        plots.legend(figure, handles)
        figure.savefig(path, dpi=110)
