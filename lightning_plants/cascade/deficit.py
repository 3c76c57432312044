"""One `lightning deficit`: over frames that exist, or watching a camera."""

import argparse
import contextlib
import gc
import hashlib
import itertools
import json
import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightning_plants.cascade.labels import read_truths, report_ablation
from lightning_plants.cascade.records import Records, describe, overlay, write_plot
from lightning_plants.cascade.stages import STAGES, UNREADABLE, Cascade, Finding
from lightning_plants.cascade.watch import Clock, Schedule, watch
from lightning_plants.cli import options
from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.system.files import RESULTS_MARK, atomic
from lightning_plants.core.system.threads import with_progress
from lightning_plants.inference import video
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.predictor import load
from lightning_plants.inference.result_files import Stems
from lightning_plants.inference.sources import Camera, Item
from lightning_plants.models.file import model_path
from lightning_plants.training.run_folder import RunFolder

RECORDS, PLOT = "records.csv", "deficit.png"


def run(given: argparse.Namespace, items: list[Item]) -> int:
    gate, segmenter, detector = (
        getattr(given, name) and load(getattr(given, name), given.device) for name in STAGES
    )
    cascade = Cascade(
        gate, segmenter, detector, given.least_greenery, given.threshold, given.blurry
    )
    camera = items[0] if isinstance(items[0], Camera) else None
    if not all(isinstance(item, Frame) for item in items):
        video.libraries()
    if camera and not (given.out / RECORDS).exists():
        video.still(camera)  # a wrong number should not show only when the hours begin
    _claim(given, cascade, camera)
    gc.enable()
    with RunFolder(given.out).locked():
        records = Records(given.out / RECORDS)
        if camera:
            return _watch(given, cascade, camera, records)
        return _go_through(given, cascade, items, records)


def _claim(given: argparse.Namespace, cascade: Cascade, camera: Camera | None) -> None:
    """A new folder, or one whose records these would rightly continue."""
    settings: dict[str, Any] = {
        "sources": "camera"
        if camera
        else [str(Path(own).expanduser().resolve()) for own in given.sources],
        **{name: getattr(given, name) for name in ("threshold", "least_greenery", "blurry")},
        **dict.fromkeys(STAGES),
    }
    for name in cascade.stages:
        with model_path(getattr(given, name)).open("rb") as file:
            settings[name] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    earlier = {}
    with contextlib.suppress(OSError, ValueError):
        earlier = json.loads((given.out / RESULTS_MARK).read_bytes())
    if earlier.get("command") != "deficit":
        options.mark_results(RunFolder.claim(given.out, "deficit"), "deficit", **settings)
        return
    changed = [name for name, value in settings.items() if earlier.get(name) != value]
    require(
        not changed,
        f"The records in {given.out} were made otherwise ({comma_list(changed)}). Give the "
        "same to add "
        "to them, or another --out.",
    )


def _save(picture: Any, path: Path) -> None:
    with atomic(path) as partial:
        picture.save(partial, "JPEG", quality=92)


def _watch(given: argparse.Namespace, cascade: Cascade, camera: Camera, records: Records) -> int:
    (start, end), clock = given.hours, Clock()
    schedule = Schedule(given.interval, start, end, given.wait, given.retries)
    first = (
        "now" if schedule.is_open(clock.now()) else f"at {schedule.next_after(clock.now()):%H:%M}"
    )
    print(f"Watching, from {first}, every {given.interval:g} minutes. Ctrl-C ends it.", flush=True)
    status = ""
    with contextlib.suppress(KeyboardInterrupt):
        for shot, finding, attempt in watch(
            cascade, lambda: video.still(camera), schedule, clock, given.rounds
        ):
            records.add(shot, finding, attempt)
            if finding.picture:
                _save(finding.picture, given.out / "frames" / shot.name)
                _save(overlay(finding), given.out / "overlays" / shot.name)
            write_plot(records.rows, given.out / PLOT)
            print(shot.time, finding.error or ", ".join(describe(finding)), flush=True)
            status = finding.status
    return options.INCOMPLETE if status == UNREADABLE else 0


def _go_through(
    given: argparse.Namespace, cascade: Cascade, items: list[Item], records: Records
) -> int:
    photos = [item for item in items if isinstance(item, Frame)]
    truths = read_truths(given, photos, cascade) if photos else {}
    done = {(row["image"], row["frame"]) for row in records.rows if row["status"] != UNREADABLE}
    stems = Stems()
    stem_of = {photo.name: stems(photo) for photo in photos}
    frames = (video.frames(item, given.every) for item in items if not isinstance(item, Frame))
    shots: Iterator[Frame] = itertools.chain(photos, *frames)
    shots = (s for s in shots if (s.name, "" if s.frame is None else str(s.frame)) not in done)
    total = sum((s.name, "") not in done for s in photos) if len(photos) == len(items) else None
    statuses: Counter[str] = Counter()
    finding: Finding
    for shot, finding in with_progress(cascade.stream(shots), "Frames", total):
        if finding.picture:
            truth = truths[shot.name].boxes if shot.name in truths else None
            stem = stem_of.get(shot.name) or stems(shot)
            _save(overlay(finding, truth), given.out / "overlays" / f"{stem}.jpg")
        else:
            print(f"Unreadable: {finding.error}", file=sys.stderr)
        records.add(shot, finding)
        statuses[finding.status] += 1
    write_plot(records.rows, given.out / PLOT)
    counts = comma_list(
        f"{count} {status.replace('_', ' ')}" for status, count in statuses.most_common()
    )
    print(f"Frames: {counts or 'no new ones'}" + f"; {len(done)} were recorded before" * bool(done))
    if ratios := [float(row["deficit_ratio"]) for row in records.rows if row["deficit_ratio"]]:
        print(f"Deficit ratio: mean {statistics.fmean(ratios):.3f}, highest {max(ratios):.3f}")
    if truths:
        report_ablation(cascade, truths, given.out)
    print(f"Written to {given.out}: {RECORDS}, {PLOT}, overlays/")
    return options.INCOMPLETE if statuses[UNREADABLE] else 0
