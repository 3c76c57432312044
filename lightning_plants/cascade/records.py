"""The cascade's records, overlays and plot."""

import csv
import io
import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance

from lightning_plants.cascade.stages import OK, Finding
from lightning_plants.core.images import within
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.files import atomic
from lightning_plants.core.tables import as_written, open_csv
from lightning_plants.datamodules.formats.writing import rounded
from lightning_plants.inference.drawing import COLOURS, draw_boxes, draw_lines
from lightning_plants.inference.frames import Frame

COLUMNS = (
    *("image", "frame", "seconds", "time", "attempt", "status", "blur", "coverage", "dry_plants"),
    *("deficit_ratio", "deficit_ratio_union", "boxes", "error"),
)
_DRY, _TRUE = COLOURS[6], COLOURS[2]


class Records:
    """A CSV file that is only ever added to, with each row on the disk before the next frame."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = path.read_bytes() if path.exists() else b""
        whole = content[: content.rfind(b"\n") + 1]  # a power cut can leave half a row
        if whole != content:
            os.truncate(path, len(whole))
        csv.field_size_limit(max(csv.field_size_limit(), len(whole)))
        text = io.StringIO(whole.decode("utf-8-sig", "replace"), newline="")
        self.rows: list[dict[str, Any]] = [
            {key: as_written(cell or "") for key, cell in row.items() if key in COLUMNS[:-2]}
            for row in csv.DictReader(text)
        ]
        if not whole:
            self._append(COLUMNS)

    def _append(self, row: Any) -> None:
        with open_csv(self.path, "a") as add:
            add([row])
        with self.path.open("ab") as file:
            os.fsync(file.fileno())

    def add(self, frame: Frame, finding: Finding, attempt: int | None = None) -> None:
        dry = finding.dry
        boxes = (
            None if dry is None else json.dumps(rounded(np.column_stack([dry.boxes, dry.scores])))
        )
        numbers = finding.blur, finding.coverage, None if dry is None else len(dry), *finding.ratios
        origin = frame.name, frame.number, frame.seconds, frame.capture().time
        row = *origin, attempt, finding.status, *(x and round(x, 4) for x in numbers)
        self._append((*row, boxes, finding.error))
        self.rows.append(
            {k: "" if v is None else str(v) for k, v in zip(COLUMNS, row, strict=False)}
        )


def describe(finding: Finding) -> list[str]:
    lines = [finding.status.replace("_", " ")]
    if finding.coverage is not None:
        lines.append(f"greenery {finding.coverage:.0%}")
    if finding.dry is not None:
        lines.append(f"{len(finding.dry)} dry, deficit {finding.ratios[0]:.1%}")
    return lines


def overlay(finding: Finding, truth: Sample | None = None) -> Image.Image:
    """The frame, dimmed outside the greenery, with the dry plants; and any truth to its left."""
    assert finding.picture is not None
    side = min(max(*finding.picture.size, 512), 1024)
    picture = plain = finding.picture.resize(within(side)(finding.picture.size))
    inside = Image.fromarray(
        np.ones((1, 1), bool) if finding.greenery is None else finding.greenery
    )
    picture = Image.composite(
        plain, ImageEnhance.Brightness(plain).enhance(0.3), inside.resize(plain.size)
    )
    if (dry := finding.dry) is not None:
        draw_boxes(picture, dry.size, dry.boxes, [_DRY] * len(dry))
    draw_lines(
        picture, [(line, "white" if finding.status == OK else _DRY) for line in describe(finding)]
    )
    if truth is None:
        return picture
    draw_boxes(plain, truth.size, truth.boxes, [_TRUE] * len(truth.boxes))
    draw_lines(plain, [(f"truth: {len(truth.boxes)} dry", _TRUE)])
    return Image.fromarray(np.hstack([np.asarray(plain), np.asarray(picture)]))


def write_plot(rows: list[dict[str, Any]], path: Path) -> None:
    """Plot the ratios by the clock if every frame has a time, else by seconds, else in order."""
    from matplotlib import dates
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    rows = [row for row in rows if row["time"] or row["status"] != "unreadable"]
    places: list[Any] = list(range(1, len(rows) + 1))
    title = "frame"
    if rows and all(row["time"] for row in rows):
        places = [datetime.fromisoformat(row["time"]).replace(tzinfo=None) for row in rows]
        title = ""
    elif all(row["seconds"] and row["image"] == rows[0]["image"] for row in rows):
        places, title = [float(row["seconds"]) for row in rows], "seconds"
    series: dict[str, dict[str, str | None]] = {
        "deficit ratio": {"deficit_ratio": "summed boxes", "deficit_ratio_union": "union of boxes"},
        "greenery": {"coverage": None},
    }
    pairs = sorted(zip(places, rows, strict=True), key=lambda pair: pair[0])
    figure = Figure(figsize=(9, 5), layout="constrained")
    panels = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    for axes, (name, columns) in zip(panels, series.items(), strict=True):
        for column, label in columns.items():
            points = [(x, float(row[column])) for x, row in pairs if row[column]]
            if points:
                axes.plot(*zip(*points, strict=True), ".-", label=label, linewidth=1, markersize=4)
        axes.set(ylabel=name, ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    rejected = [x for x, row in pairs if row["status"] != OK]
    panels[0].plot(
        rejected, [0] * len(rejected), "x", color="0.45", clip_on=False, label="rejected"
    )
    figure.legend(frameon=False, loc="outside upper right", ncols=3)
    panels[1].set(xlabel=title, ylim=(0, 1))
    if not title:
        panels[1].xaxis.set_major_formatter(
            dates.ConciseDateFormatter(panels[1].xaxis.get_major_locator())
        )
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=120)
