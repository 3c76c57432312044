"""`lp.measure`: from photos to tables of traits; and `lp.marker`, the page that gives a scale."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning_plants.core.errors import check_range, comma_list, plural, require, unknown_name
from lightning_plants.core.images import MAX_PIXELS
from lightning_plants.core.messages import warn
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.system.files import atomic
from lightning_plants.core.system.output_folder import OutputFolder, PathLike, as_path, check_free
from lightning_plants.core.system.threads import map_ahead, serial_blas, with_progress
from lightning_plants.core.tables import as_written
from lightning_plants.core.value_range import checked_range
from lightning_plants.datamodules.options import Options, checked_options
from lightning_plants.datamodules.splits.name_groups import by_pattern
from lightning_plants.inference.frames import Frame, Stems
from lightning_plants.inference.sources import listed
from lightning_plants.measuring import marker as printed_marker, sources as outliners, tables
from lightning_plants.measuring.drawing import drawn
from lightning_plants.measuring.photo import Gauge, Item, Measured
from lightning_plants.measuring.scales import Ground, length_in_mm, read_scale

if TYPE_CHECKING:
    import pandas as pd

_DRAWN = 10  # photos, unless all are asked for
_TEXT_COLUMNS = ("image", "group", "class")


class Measurements(Outcome):
    """A job's totals, with its tables as the DataFrames `objects`, `images` and `groups`."""

    path: Path

    def _table(self, name: str) -> pd.DataFrame:
        import pandas as pd

        require((self.path / name).exists(), "There are no groups. Give --group_by.")
        return pd.read_csv(self.path / name, converters=dict.fromkeys(_TEXT_COLUMNS, as_written))

    @property
    def objects(self) -> pd.DataFrame:
        return self._table(tables.OBJECTS)

    @property
    def images(self) -> pd.DataFrame:
        return self._table(tables.IMAGES)

    @property
    def groups(self) -> pd.DataFrame:
        return self._table(tables.GROUPS)


def measure(
    sources: Any,
    model: PathLike | None = None,
    *,
    out: PathLike | None = None,
    scale: str | None = None,
    within: str | None = None,
    group_by: str | None = None,
    min_area: float | None = None,
    draw: bool = False,
    threshold: float | None = None,
    tile: int | None = None,
    device: str | None = None,
    **options: Any,
) -> Measurements:
    """Measure the size, shape and colour of the objects in photos, and write their tables.

    Args:
        sources: Photos, folders, patterns or pictures in memory.
        model: One of masks, pixel classes or boxes. Without one, a folder's own labels are
            measured, or else what stands out from a plain background.
        out: A new or empty folder; by default runs/measure-<n>.
        scale: 0.05mm/px, 300dpi, dpi for what each file states, marker:50mm, or a class and its
            length, as coin:24mm. Without one, they are in pixels, or a raster's metres.
        within: A class, such as leaf. Its objects are measured whole, with the share and the count
            of each other class in them.
        group_by: A regex whose match in a photo's path names its group.
        min_area: Smaller objects are left out, in the unit of `area`; by default only dust.
        draw: Whether to draw every photo, and not only the first ten.
        threshold: As for `predict`.
        tile: Likewise.
        device: By default a GPU if there is one.
        options: `backbone`, `neck` and `head`, as for `load`; and those of `read_dataset`.
    """
    started, gauge = time.perf_counter(), Gauge(read_scale(scale), within, min_area)
    check_range("--min_area", min_area, 0)
    check_free(out)
    outliner = _outliner(sources, model, device, options, threshold=threshold, tile=tile)
    if scale is None and outliner.frames[0].georeference():
        gauge = replace(gauge, scale=Ground())
    class_names = _measured_classes(outliner, gauge)
    groups = _groups([frame.name for frame in outliner.frames], group_by) if group_by else {}
    for note in outliner.notes:
        warn(f"Note: {note}")
    folder = OutputFolder.claim(out, "measure")
    record: dict[str, Any] = {"outlines": outliner.about, "scale": scale, "within": within}
    record["model"] = model and str(as_path(model))
    folder.mark("measure", **record, finished=False)

    def measured(job: tuple[int, Item, str]) -> Measured:
        place, item, stem = job
        if not (photo := gauge(item)).error and (draw or place < _DRAWN):
            with atomic(folder.path / "drawn" / f"{stem}.jpg") as file:
                drawn(photo, gauge.scale.unit).save(file, "JPEG", quality=90)
        return photo

    stems, failed, specks = Stems(), defaultdict(list), 0
    jobs = ((place, item, stems(item.frame)) for place, item in enumerate(outliner.items))
    photos: Iterator[Measured] = (map if outliner.is_serial else map_ahead)(measured, jobs)
    with tables.Tables(folder.path, gauge, class_names, outliner.errors, groups) as files:
        with serial_blas():
            for photo in with_progress(photos, "Measuring", len(outliner.frames)):
                files.add(photo)
                specks += photo.specks
                if photo.error:
                    failed[photo.error].append(photo.frame.name)
        summary, lines = _summary(files, gauge.scale.unit)
    for cause, names in failed.items():
        warn(f"Not measured, as {cause.rstrip('.')}: {comma_list(names, 5)}")
    record |= {"finished": True, "images": files.overall.images, "failed": dict(failed)} | summary
    folder.mark("measure", **record)
    count, seconds = plural(files.overall.images, "image"), time.perf_counter() - started
    lines.insert(0, f"{count} in {seconds:.1f} s, by {outliner.about}")
    if summary["intervals"] and outliner.errors:
        lines.append("The 95% intervals hold the model's error, on photos like its held-out ones.")
    if specks:
        lines.append(f"{plural(specks, 'speck')} left out; --min_area sets the limit.")
    written = sorted(path.name + "/" * path.is_dir() for path in folder.path.iterdir())
    lines.append(f"Written to {folder}: {', '.join(written)}")
    return Measurements(record, lines, folder.path, not failed)


def _outliner(
    sources: Any, model: Any, device: str | None, options: dict[str, Any], **settings: Any
) -> outliners.Outliner:
    parts = {kind: options.pop(kind, None) for kind in ("backbone", "neck", "head")}
    reading = Options(**checked_options(options))
    only = sources[0] if isinstance(sources, list | tuple) and len(sources) == 1 else sources
    if model is None:
        require(settings == dict.fromkeys(settings), "--threshold and --tile are for a --model.")
        is_folder = isinstance(only, str | Path) and only != "" and as_path(only).is_dir()
        if is_folder and (found := outliners.by_labels(as_path(only), reading, device)):
            return found
    frames: list[Any] = listed(sources)
    require(
        bool(frames) and all(isinstance(frame, Frame) for frame in frames),
        "Only photos can be measured. Save a video's frames as photos first.",
    )
    for frame in frames:
        require(
            not frame.tiff_header or math.prod(frame.tiff_header.size) <= MAX_PIXELS,
            f"{frame.name} is over the limit of {MAX_PIXELS // 10**6} megapixels. "
            "`lightning predict` with --format gpkg gives the objects' sizes in any mosaic.",
        )
    value_range = checked_range(reading.value_range, "--data.value_range")
    if model is None:
        return outliners.by_background(frames, value_range)

    from lightning_plants.core.system.hardware import keep_freed_memory
    from lightning_plants.inference.predictor import load

    keep_freed_memory()
    predictor = load(model, device, **parts)
    return outliners.by_model(predictor, frames, value_range=value_range, **settings)


def _measured_classes(outliner: outliners.Outliner, gauge: Gauge) -> list[str]:
    """The classes without the scale's reference. Those that the user names must be there."""
    names = list(outliner.class_names)
    for flag, name in {"--scale": gauge.scale.reference, "--within": gauge.within}.items():
        require(
            name is None or len(names) > 1,
            f"{flag} needs two classes or more, and {outliner.about} gives only {names[0]}. "
            "Give a --model that has them, or a folder that is labelled with them.",
        )
        if name is not None and name not in names:
            raise unknown_name(f"class in {flag}", name, names)
        names = [other for other in names if other != gauge.scale.reference]
    return names


def _groups(names: Sequence[str], pattern: str) -> dict[str, str]:
    matched = by_pattern(names, pattern, "--group_by")
    groups = {names[place]: group for group, places in matched.items() for place in places}
    if alone := [name for name in names if name not in groups]:
        warn(
            f"Note: --group_by does not match these, which are in no group: {comma_list(alone, 3)}"
        )
    return groups


def _summary(files: tables.Tables, unit: str) -> tuple[dict[str, Any], list[str]]:
    """The whole job's totals and intervals, and a line for each of the chief ones."""
    tally, values, bounds, lines = files.overall, {}, {}, []
    for quantity in files.quantities:
        if (value := tally.value(quantity)) is None:
            continue
        values[column := quantity.column(unit)] = value
        if interval := tally.interval(quantity, files.group_size):
            bounds[column] = interval
        if (quantity.is_count and value) or (quantity.has_interval and quantity.class_name is None):
            between = " to ".join(map(_shown, interval or ()))
            lines.append(f"  {column:24}{_shown(value):>12}   {between}".rstrip())
    return {"totals": values, "intervals": bounds}, lines


def _shown(number: float) -> str:
    return f"{number:,.0f}" if number >= 1000 else f"{number:.4g}"


def marker(out: PathLike = "marker.pdf", side: str = "50mm") -> Path:
    """Write the page with the marker for `scale="marker:50mm"`, to be printed at its actual size.

    Args:
        out: A new .pdf or .png file.
        side: That of the black square.
    """
    path, length = as_path(out), length_in_mm(str(side)) or 0
    largest = printed_marker.LARGEST
    require(5 <= length <= largest, f"--side is {side}. Give 5mm to {largest}mm.")
    require(path.suffix.lower() in (".pdf", ".png"), f"--out is {path}. Give a .pdf or .png file.")
    require(not path.exists(), f"{path} exists already. Give another --out.")
    page = printed_marker.page(length).point(lambda grey: 255 * (grey > 127), "1")
    with atomic(path) as file:
        page.save(file, path.suffix[1:].upper(), dpi=(25.4 * printed_marker.PIXELS_A_MM,) * 2)
    return path
