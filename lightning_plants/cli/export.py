"""`lightning export`. The file appears only once it has passed its checks."""

import argparse
import contextlib
import statistics
import time
from pathlib import Path
from typing import Any

from lightning_plants.cli import options
from lightning_plants.cli.main import Parser
from lightning_plants.core.errors import UserError, require
from lightning_plants.core.system.files import atomic

_CHECKED, _CALIBRATION, _TIMED = 4, 64, 9  # images


def main(args: list[str]) -> None:
    parser = Parser("export")
    add = parser.add_argument
    options.add_model(parser, "a run folder or a model file")
    add("--out", type=options.path, metavar="FILE.onnx", help="(default: beside the model)")
    add("--int8", action="store_true", help="quantise, and print the change in the score")
    about = "with --int8, fail if the validation score falls by more (default: 0.05)"
    add("--max_loss", type=options.number(float, 0, 1), default=0.05, metavar="X", help=about)
    add("--data.root", dest="root", metavar="DIR", help="other data than the run's own")
    given = parser.parse_args(args)

    from lightning_plants.models.file import model_path

    source = model_path(given.model)
    out = given.out or source.with_name(f"{source.stem}{'.int8' * given.int8}.onnx")
    require(out.suffix.lower() == ".onnx", f"--out is {out}. Give a file that ends in .onnx.")
    require(not out.exists(), f"{out} exists already. Remove it, or give another --out.")
    _export(given, source, out)


def _export(given: argparse.Namespace, source: Path, out: Path) -> None:
    from lightning_plants.core.samples import evenly
    from lightning_plants.datamodules.synthetic.scenes import draw_scene
    from lightning_plants.inference.agreement import difference
    from lightning_plants.inference.onnx.export import check_exportable, to_onnx
    from lightning_plants.inference.onnx.runtime import ExportedModel
    from lightning_plants.inference.predictor import Predictor
    from lightning_plants.models.file import load_model
    from lightning_plants.runs.scored_images import RunData, images_to_score

    model, run, val = load_model(source, vars(given)), RunData.read(source.parent), []
    check_exportable(model)
    with contextlib.nullcontext() if given.int8 or given.root else contextlib.suppress(UserError):
        val = images_to_score(run, given.root, {}, "val", model).samples
    train = (
        images_to_score(run, given.root, {}, "train", model, notes=False).samples
        if given.int8
        else []
    )
    photos: list[Any] = [
        sample.source() for sample in evenly(val, 1 if model.preprocessing.tile else _CHECKED)
    ]
    photos = photos or [draw_scene(seed).image.resize((400, 300)) for seed in range(_CHECKED)]
    with atomic(out) as partial:
        print("Exporting...", flush=True)
        partial.write_bytes((proto := to_onnx(model)).SerializeToString())
        exported = ExportedModel(partial)
        fault = difference(Predictor(model, "cpu"), Predictor(exported, "cpu"), photos)
        require(
            fault is None,
            f"The exported model does not give the original's results: {fault}. "
            "No file was written. Try another backbone, or a newer onnxruntime.",
        )
        kind = "validation" if val else "synthetic"
        print(f"It gives the PyTorch model's results on {len(photos)} {kind} photos.")
        if given.int8:
            _quantise(proto, partial, exported, train, val, given.max_loss)
    print(f"Written to {out} ({out.stat().st_size / 1e6:.1f} MB)")


def _quantise(proto: Any, file: Path, original: Any, train: Any, val: Any, max_loss: float) -> None:
    import torch

    from lightning_plants.core.samples import evenly
    from lightning_plants.datamodules.loading.pixels import Pixels
    from lightning_plants.datamodules.loading.tiling import tiled
    from lightning_plants.evaluation.scores import TITLES
    from lightning_plants.evaluation.scoring import score_samples
    from lightning_plants.inference.onnx.int8 import quantised
    from lightning_plants.inference.onnx.runtime import ExportedModel
    from lightning_plants.runs.summary import describe_scores

    def measured(title: str, model: Any) -> Any:
        scorer, times = score_samples(model, val, torch.device("cpu")), []
        for canvas in evenly(list(canvases), _TIMED):
            started = time.perf_counter()
            model.predict(torch.from_numpy(canvas[None]), model.threshold)
            times.append(1000 * (time.perf_counter() - started))
        size, scores = file.stat().st_size / 1e6, describe_scores(scorer.overall())
        print(f"{title:8}{size:7.1f} MB{statistics.median(times):8.1f} ms  {scores}", flush=True)
        return scorer

    shown = evenly(tiled(train, original.preprocessing.tile), _CALIBRATION)
    canvases = Pixels(train, original.preprocessing).fetch(shown)
    print(f"Calibrating on {len(shown)} training images; scoring {len(val)} validation images:")
    before = measured("float32", original)
    file.write_bytes(quantised(proto, canvases).SerializeToString())
    after, name = measured("int8", ExportedModel(file)), before.monitor
    change = after.overall()[name] - before.overall()[name]
    print(f"int8 changes the validation {TITLES[name]} by {change:+.3f}.")
    require(
        -change <= max_loss,
        f"int8 loses more than {max_loss:g}, so no file was written. Export without --int8, or "
        "accept the loss with a higher --max_loss.",
    )
