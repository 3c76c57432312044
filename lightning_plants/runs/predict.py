"""`lp.predict`: a job of any length, from its sources to the files in its folder."""

import gc
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from lightning_plants.core.bands import OtherBands, planes
from lightning_plants.core.errors import check_range, comma_list, plural, require
from lightning_plants.core.images import UnreadableImage, load_image
from lightning_plants.core.messages import warn
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.system.files import RESULTS_MARK
from lightning_plants.core.system.output_folder import (
    LOCK,
    OutputFolder,
    PathLike,
    as_path,
    check_free,
)
from lightning_plants.core.system.threads import with_progress
from lightning_plants.core.value_range import checked_range
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.sources import Camera, listed
from lightning_plants.runs.processes import end_by_signal, handling_stops

_LARGEST_JPEG = 65_000


def _stopped_job(out: PathLike | None) -> dict[str, Any] | None:
    """The record of the unfinished job in a folder, if it holds one."""
    require(out is not None, "--resume needs the --out of the job that it goes on with.")
    mark = as_path(out or "") / RESULTS_MARK
    record = json.loads(mark.read_text("utf-8") or "{}") if mark.is_file() else {}
    return record if record.get("command") == "predict" and not record["finished"] else None


def _check_bands(frame: Frame, preprocessing: Any) -> None:
    """Refuse a job whose first image has other bands than the model."""
    try:
        for pixels in frame.glimpses()[:1]:
            planes(load_image(pixels)[0], preprocessing.bands, preprocessing.band_count, frame.name)
    except UnreadableImage as error:
        if isinstance(error, OtherBands):
            raise


def predict(
    model: PathLike,
    sources: Any,
    *,
    out: PathLike | None = None,
    format: str | Iterable[str] = "csv",
    draw: bool = False,
    threshold: float | None = None,
    tile: int | None = None,
    every: int = 1,
    frames: int | None = None,
    batch_size: int = 8,
    threads: int | None = None,
    value_range: float | Sequence[float] | None = None,
    device: str | None = None,
    plots: PathLike | None = None,
    resume: bool = False,
    **parts: str | None,
) -> Outcome:
    """Run a model on photos, videos or a camera, and write the results as they come.

    It holds no result in memory; `load(model).predict` does. Ctrl-C leaves every file whole.

    Args:
        model: A run, a model file or an .onnx file.
        sources: As for `Predictor.stream`, which explains the options that are not listed here.
        out: A new or empty folder; by default runs/predict-<n>.
        format: Any of coco, yolo, voc, labelme, masks, gpkg and geojson. CSV files always come.
        draw: Whether to write pictures and videos with the results drawn on them.
        device: By default a GPU if there is one.
        plots: A vector file of polygons, each of which gets a row in `plots.csv`.
        resume: Whether to go on with a stopped job in `out`. A mosaic's finished tiles are kept.
        parts: `backbone`, `neck` and `head`, as for `load`.
    """
    check_range("--threshold", threshold, 0, 1)
    check_range("--threads", threads, 1, 256)
    for name, count in {"every": every, "frames": frames, "batch_size": batch_size}.items():
        check_range(f"--{name}", count, 1)
    checked_range(value_range, "--value_range")
    stopped = _stopped_job(out) if resume else None
    check_free(None if stopped else out)
    items = listed(sources)

    from lightning_plants.core.system.hardware import keep_freed_memory
    from lightning_plants.inference import video
    from lightning_plants.inference.drawing import DRAWN_SIDE
    from lightning_plants.inference.gis_files import GisFiles
    from lightning_plants.inference.mosaics import PROGRESS
    from lightning_plants.inference.predictor import load, run_sources
    from lightning_plants.inference.result_tables import ResultTables
    from lightning_plants.inference.writer import ResultWriter, checked_formats
    from lightning_plants.measuring.tally import COUNT, Tally, counts, saved_errors

    keep_freed_memory()
    predictor = load(model, device, **parts)
    pipeline, task = predictor.pipeline(threshold, batch_size, tile), predictor.model.task
    formats, tile = checked_formats(format, task), pipeline.preprocessing.tile
    if has_frames := not all(isinstance(item, Frame) for item in items):
        video.libraries()
    gis = GisFiles.if_needed(items, formats, plots, task)
    if pipeline.preprocessing.bands and isinstance(items[0], Frame):
        _check_bands(items[0], pipeline.preprocessing)
    settings = {"model": os.fspath(model), "threshold": pipeline.threshold, "tile": tile}
    require(
        not stopped or settings.items() <= stopped.items(),
        f"The job in {out} had another model, threshold or tile. Give those, or another --out.",
    )
    folder = OutputFolder(out) if stopped and out else OutputFolder.claim(out, "predict")
    pipeline.progress = folder.path / PROGRESS
    tables = ResultTables(pipeline.result_class, predictor.class_names, has_frames)
    has_mosaic = (
        any(isinstance(item, Frame) and item.is_mosaic for item in items) if draw else False
    )
    side = (_LARGEST_JPEG if tile and not has_mosaic else DRAWN_SIDE) if draw else 0
    meters: dict[str, Any] = {}
    signals: list[int] = []
    totals, most = Counter[str](), 0
    is_as_scored = threshold is None and tile == predictor.model.preprocessing.tile
    tally = Tally(saved_errors(predictor.model.calibration) if is_as_scored else {})

    def stop(number: int) -> None:
        """A first signal lets every file end whole. A second does not wait."""
        if signals:
            end_by_signal(number)
        signals.append(number)

    def remark(result: Any) -> str:
        return f"{fps:.1f} FPS" if (fps := meters[result.source].fps) else ""

    gc.freeze()  # the collector need not walk the libraries between images
    gc.enable()
    started = time.perf_counter()
    results: Any = run_sources(
        pipeline, items, threads, every, frames, meters, lambda: not signals, value_range
    )
    with (
        folder.locked(),
        handling_stops(stop),
        ResultWriter(folder.path, tables, formats, side, gis) as writer,
    ):
        folder.mark("predict", **settings, finished=False)
        writer.callback(gc.unfreeze)
        writer.callback(results.close)
        written = writer.enter_context(closing(writer.write(results, remark)))
        for result in with_progress(written, "Predicting", None if has_frames else len(items)):
            if result.error:
                warn(f"Unreadable: {result.error}")
            else:
                totals.update(names := list(result.counted_names()))
                most = max(most, len(names))
                tally.add(counts(names, ()))
    seconds = time.perf_counter() - started
    is_cut = signals and not isinstance(items[0], Camera)  # Ctrl-C is how a camera's run ends
    record = settings | {
        "finished": not is_cut,
        "images": writer.done,
        "unreadable": writer.unreadable,
    }
    if chosen := getattr(pipeline.choose_tile, "chosen", None):
        record["tiles"] = {f"{width}x{height}": side for (width, height), side in chosen.items()}
    record["videos"] = {name: meter.figures for name, meter in meters.items()}
    folder.mark("predict", **record)
    if is_cut:
        warn(f"Stopped early. The files in {folder} hold the images so far; --resume goes on.")
        end_by_signal(signals[0])
    for name in (PROGRESS, LOCK):
        (folder.path / name).unlink(missing_ok=True)
    if lost := writer.unreadable:
        warn(f"{len(lost)} could not be read, and not counted: {comma_list(lost, 5)}")

    found = comma_list(f"{count} {name}" for name, count in totals.most_common())
    if task.labels.has_objects:
        found = f"{found or 'nothing'} at a score of {pipeline.threshold:g} or more"
        if has_frames:
            found += (
                f", summed over the frames, so objects count again in each; at most {most} in one"
            )
    speed = (
        f"{plural(writer.done, 'image')} in {seconds:.1f} s, {writer.done / seconds:.1f} a second"
    )
    names = sorted(
        f"{path.name}/" if path.is_dir() else path.name for path in folder.path.iterdir()
    )
    lines = [f"{speed}: {found}" if found else speed, *(f"{k}: {v}" for k, v in meters.items())]
    if task.labels.has_objects and not has_frames and (bounds := tally.interval(COUNT, None)):
        record["count_interval"] = bounds
        lines.append(
            f"Labelling would count {bounds[0]} to {bounds[1]} in all (95%), if the photos are "
            "like the model's held-out ones."
        )
    lines.append(f"Written to {folder}: {', '.join(names)}")
    return Outcome(record | {"totals": dict(totals)}, lines, folder.path, not lost)
