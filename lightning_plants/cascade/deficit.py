"""`lp.deficit`: the cascade over frames that exist, or watching a camera."""

import contextlib
import gc
import itertools
import json
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lightning_plants.cascade.ablation import Truth
from lightning_plants.cascade.labels import read_truths, report_ablation
from lightning_plants.cascade.records import Records, describe, overlay, write_plot
from lightning_plants.cascade.stages import STAGES, UNREADABLE, Cascade
from lightning_plants.cascade.watch import Clock, Schedule, parse_hours, watch
from lightning_plants.core.errors import check_range, comma_list, require
from lightning_plants.core.identity import content_digest
from lightning_plants.core.messages import say, warn
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.system.files import RESULTS_MARK, atomic
from lightning_plants.core.system.output_folder import OutputFolder, PathLike, as_path
from lightning_plants.core.system.threads import with_progress
from lightning_plants.inference import video
from lightning_plants.inference.frames import Frame, Stems
from lightning_plants.inference.job_range import with_value_range
from lightning_plants.inference.predictor import load
from lightning_plants.inference.sources import Camera, Item, listed

RECORDS, PLOT = "records.csv", "deficit.png"


def deficit(
    sources: Any,
    out: PathLike,
    *,
    gate: PathLike | None = None,
    segmenter: PathLike | None = None,
    detector: PathLike | None = None,
    threshold: float | None = None,
    least_greenery: float = 0.4,
    blurry: str | None = None,
    every: int = 1,
    format: str | None = None,
    device: str | None = None,
    interval: float = 15,
    hours: str = "07:00-19:00",
    wait: float = 60,
    retries: int = 3,
    rounds: int | None = None,
) -> Outcome:
    """Record the dry share of a green wall, and return the count of frames with each status.

    `Cascade` explains the three models, `threshold`, `least_greenery` and `blurry`.

    Args:
        sources: Frames, a video, or a camera's number or address.
        out: The folder. A second call adds to it.
        every: Take each so-manieth frame of a video.
        format: That of the dry plants' labels, where the folder holds several.
        device: By default a GPU if there is one.
        interval: The minutes between a camera's shots.
        hours: The times of day between which it shoots.
        wait: The seconds before a new shot, after a rejection.
        retries: How many new shots are taken.
        rounds: Stop after so many scheduled times; by default never.
    """
    check_range("--threshold", threshold, 0, 1)
    check_range("--least_greenery", least_greenery, 0, 1)
    check_range("--every", every, 1)
    check_range("--rounds", rounds, 1)
    schedule = Schedule(interval, *parse_hours(hours), wait, retries)
    sources = list(sources) if isinstance(sources, list | tuple) else [sources]
    items, folder = listed(sources), OutputFolder(out)
    stages: Any = (model and load(model, device) for model in (gate, segmenter, detector))
    cascade = Cascade(*stages, least_greenery=least_greenery, threshold=threshold, blurry=blurry)  # type: ignore[misc]
    first_stage = next(iter(cascade.stages.values())).model
    items = list(with_value_range(items, first_stage.preprocessing.value_range))
    camera = items[0] if isinstance(items[0], Camera) else None
    if not all(isinstance(item, Frame) for item in items):
        video.libraries()
    if camera and not (folder.path / RECORDS).exists():
        video.still(camera)  # a wrong number should not show only when the hours begin
    paths = [] if camera else [as_path(source).resolve() for source in sources]
    settings = {"threshold": threshold, "least_greenery": least_greenery, "blurry": blurry}
    _claim(folder, cascade, sources="camera" if camera else list(map(str, paths)), **settings)
    gc.enable()
    with folder.locked():
        records = Records(folder.path / RECORDS)
        if camera:
            return _watch(cascade, camera, records, schedule, rounds)
        photos = [item for item in items if isinstance(item, Frame)]
        is_one_folder = photos and len(paths) == 1 and paths[0].is_dir()
        truths = {}
        if is_one_folder:
            truths = read_truths(as_path(sources[0]).absolute(), photos, cascade, format)
        return _go_through(cascade, items, records, truths, every)


def _claim(folder: OutputFolder, cascade: Cascade, **settings: Any) -> None:
    """Make the folder, or check that these settings would rightly continue its records."""
    settings |= dict.fromkeys(STAGES)
    settings |= {
        name: content_digest(as_path(stage))[:16] for name, stage in cascade.stages.items()
    }
    earlier = {}
    with contextlib.suppress(OSError, ValueError):
        earlier = json.loads((folder.path / RESULTS_MARK).read_bytes())
    if earlier.get("command") != "deficit":
        OutputFolder.claim(folder, "deficit").mark("deficit", **settings)
        return
    changed = [name for name, value in settings.items() if earlier.get(name) != value]
    require(
        not changed,
        f"The records in {folder} were made otherwise ({comma_list(changed)}). Give the same to "
        "add to them, or another --out.",
    )


def _save(picture: Any, path: Path) -> None:
    with atomic(path) as partial:
        picture.save(partial, "JPEG", quality=92)


def _watch(
    cascade: Cascade, camera: Camera, records: Records, schedule: Schedule, rounds: int | None
) -> Outcome:
    out, clock = records.path.parent, Clock()
    first = (
        "now" if schedule.is_open(clock.now()) else f"at {schedule.next_after(clock.now()):%H:%M}"
    )
    say(f"Watching, from {first}, every {schedule.interval:g} minutes. Ctrl-C ends it.")
    statuses = []
    with contextlib.suppress(KeyboardInterrupt):
        for frame, finding, attempt in watch(
            cascade, lambda: video.still(camera), schedule, clock, rounds
        ):
            records.add(frame, finding, attempt)
            if finding.picture:
                _save(finding.picture, out / "frames" / frame.name)
                _save(overlay(finding), out / "overlays" / frame.name)
            write_plot(records.rows, out / PLOT)
            say(f"{frame.time} {finding.error or ', '.join(describe(finding))}")
            statuses.append(finding.status)
    return Outcome(Counter(statuses), [f"Written to {out}"], out, statuses[-1:] != [UNREADABLE])


def _go_through(
    cascade: Cascade, items: list[Item], records: Records, truths: Mapping[str, Truth], every: int
) -> Outcome:
    out, photos = records.path.parent, [item for item in items if isinstance(item, Frame)]
    done = {(row["image"], row["frame"]) for row in records.rows if row["status"] != UNREADABLE}
    stems = Stems()
    stem_of = {photo.name: stems(photo) for photo in photos}

    def is_new(frame: Frame) -> bool:
        return (frame.name, "" if frame.number is None else str(frame.number)) not in done

    videos = (video.frames(item, every) for item in items if not isinstance(item, Frame))
    frames: Iterator[Frame] = filter(is_new, itertools.chain(photos, *videos))
    total = sum(map(is_new, photos)) if len(photos) == len(items) else None
    statuses: Counter[str] = Counter()
    for frame, finding in with_progress(cascade.stream(frames), "Frames", total):
        if finding.picture:
            truth = truths[frame.name].boxes if frame.name in truths else None
            stem = stem_of.get(frame.name) or stems(frame)
            _save(overlay(finding, truth), out / "overlays" / f"{stem}.jpg")
        else:
            warn(f"Unreadable: {finding.error}")
        records.add(frame, finding)
        statuses[finding.status] += 1
    write_plot(records.rows, out / PLOT)
    counts = comma_list(f"{n} {status.replace('_', ' ')}" for status, n in statuses.most_common())
    before = f"; {len(done)} were recorded before" if done else ""
    lines = [f"Frames: {counts or 'no new ones'}{before}"]
    if ratios := [float(row["deficit_ratio"]) for row in records.rows if row["deficit_ratio"]]:
        lines.append(
            f"Deficit ratio: mean {statistics.fmean(ratios):.3f}, highest {max(ratios):.3f}"
        )
    lines += report_ablation(cascade, truths, out) if truths else []
    lines.append(f"Written to {out}: {RECORDS}, {PLOT}, overlays/")
    return Outcome(statuses, lines, out, not statuses[UNREADABLE])
