"""`lp.export`. The file appears only once it has passed its checks."""

import contextlib
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_plants.core.errors import UserError, check_range, require
from lightning_plants.core.messages import say
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.samples import Sample, evenly
from lightning_plants.core.system.files import atomic
from lightning_plants.core.system.output_folder import PathLike, as_path
from lightning_plants.datamodules.loading.pixels import Pixels
from lightning_plants.datamodules.loading.tiling import tiled
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.evaluation.scoring import sample_loader, score_model
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.onnx.agreement import difference
from lightning_plants.inference.onnx.export import check_exportable, to_onnx
from lightning_plants.inference.onnx.int8 import quantised
from lightning_plants.inference.onnx.runtime import ExportedModel
from lightning_plants.inference.predictor import Predictor
from lightning_plants.models.file import load_model, model_path
from lightning_plants.runs.scored_images import images_to_score
from lightning_plants.runs.summary import describe_scores

_CHECKED, _CALIBRATION, _TIMED = 4, 64, 9  # images


def export(
    model: PathLike,
    out: PathLike | None = None,
    *,
    int8: bool = False,
    max_loss: float = 0.05,
    root: PathLike | None = None,
    **parts: str | None,
) -> Path:
    """Write a model as an ONNX file that is checked to give its results, and return the path.

    Args:
        model: A run or a model file.
        out: The file, which ends in .onnx; by default beside the model.
        int8: Whether to quantise it, and print the change in the score.
        max_loss: With `int8`, refuse if the validation score falls by more. For an error such as
            MAE, it is the share by which that may grow.
        root: Other data than the run's own, to check and calibrate on.
        parts: `backbone`, `neck` and `head`, as for `load`.
    """
    check_range("--max_loss", max_loss, 0, 1)
    source = model_path(model)
    path = as_path(out) if out else source.with_suffix(".int8.onnx" if int8 else ".onnx")
    require(path.suffix.lower() == ".onnx", f"--out is {path}. Give a file that ends in .onnx.")
    require(not path.exists(), f"{path} exists already. Remove it, or give another --out.")
    original, run, val = load_model(model, parts), RunFolder.of_model(source), []
    check_exportable(original)
    with contextlib.nullcontext() if int8 or root else contextlib.suppress(UserError):
        val = images_to_score(run, "val", original, root).samples
    train = images_to_score(run, "train", original, root, notes=False).samples if int8 else []
    count = 1 if original.preprocessing.tile else _CHECKED
    photos: list[Any] = list(map(Frame.of, evenly(val, count)))
    bands = np.arange(original.preprocessing.band_count or 3) % 3
    scenes = (draw_scene(seed).image.resize((400, 300)) for seed in range(_CHECKED))
    photos = photos or [np.asarray(scene)[..., bands] for scene in scenes]
    with atomic(path) as partial:
        say("Exporting...")
        partial.write_bytes((proto := to_onnx(original)).SerializeToString())
        exported = ExportedModel(partial)
        fault = difference(Predictor(original, "cpu"), Predictor(exported, "cpu"), photos)
        require(
            fault is None,
            f"The exported model does not give the original's results: {fault}. "
            "No file was written. Try another backbone, or a newer onnxruntime.",
        )
        kind = "validation" if val else "synthetic"
        say(f"It gives the PyTorch model's results on {len(photos)} {kind} photos.")
        if int8:
            _quantise(proto, partial, exported, train, val, max_loss)
    say(f"Written to {path} ({path.stat().st_size / 1e6:.1f} MB)")
    return path


def _quantise(
    proto: Any,
    file: Path,
    exported: ExportedModel,
    train: Sequence[Sample],
    val: Sequence[Sample],
    max_loss: float,
) -> None:
    """Replace the file by its int8 form, and refuse that if it scores too much worse."""
    task, preprocessing = exported.task, exported.preprocessing

    def measured(title: str, model: ExportedModel) -> float:
        scores = score_model(model, sample_loader(model, val, torch.device("cpu"))).overall()
        times = []
        for canvas in evenly(list(canvases), _TIMED):
            started = time.perf_counter()
            model.predict(torch.from_numpy(canvas[None]), model.threshold)
            times.append(1000 * (time.perf_counter() - started))
        size, latency = file.stat().st_size / 1e6, statistics.median(times)
        say(f"{title:8}{size:7.1f} MB{latency:8.1f} ms  {describe_scores(scores, task)}")
        return scores[task.monitor]

    examples = evenly(tiled(train, preprocessing.tile), _CALIBRATION)
    canvases = Pixels(train, preprocessing).fetch(examples)
    say(f"Calibrating on {len(examples)} training images; scoring {len(val)} validation images:")
    before, score = measured("float32", exported), task.scores[task.monitor]
    file.write_bytes(quantised(proto, canvases).SerializeToString())
    change = measured("int8", ExportedModel(file)) - before
    say(f"int8 changes the validation {score.title} by {change:+.3f}.")
    require(
        -score.sign * change <= max_loss * (before if score.kind == "error" else 1),
        f"int8 loses more than {max_loss:g}, so no file was written. Export without --int8, or "
        "accept the loss with a higher --max_loss.",
    )
