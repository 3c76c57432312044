"""`report.html`: one file that opens offline."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from lightning_plants.core.files import write_text
from lightning_plants.core.images import load_image, within
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.evaluation.detection import TITLES
from lightning_plants.evaluation.scoring import DetectionScorer
from lightning_plants.reports.curves import curves_svg

_EXAMPLES = 8
_PICTURE_SIDE = 640
_COLOURS = ("#ffd400", "#ff5ecb", "#35d0ff", "#ff7a1a", "#ffffff", "#b18cff", "#ff4040", "#5cffb0")


def write_report(
    path: Path,
    *,
    summary: Sequence[str],
    warnings: Sequence[str],
    metrics: Mapping[str, Mapping[str, float]],
    rows: Sequence[Mapping[str, float]],
    best_epoch: int,
    validation: DetectionScorer,
) -> None:
    """Scores, curves, and validation images with their truth beside the predictions."""
    model, count = validation.model, len(validation.samples)
    shown = np.linspace(0, count - 1, min(_EXAMPLES, count)).round().astype(int)
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = pages.get_template("report.html").render(
        run=path.resolve().parent.name,
        summary=summary,
        warnings=warnings,
        metrics=metrics,
        titles=TITLES,
        classes=model.class_names,
        colours=_COLOURS,
        threshold=model.threshold,
        best_epoch=best_epoch,
        curves=_data_url(curves_svg(rows, best_epoch), "image/svg+xml") if rows else None,
        examples=[
            _example(validation.samples[i], validation.found[i], model.threshold) for i in shown
        ],
    )
    write_text(path, page)


def _example(sample: Sample, found: Detections, threshold: float) -> dict[str, Any]:
    image, _ = load_image(sample.source(), within(_PICTURE_SIDE))
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    found = found[found.scores >= threshold]
    truth = sample.boxes.tolist(), sample.labels.tolist(), [None] * len(sample.labels)
    predicted = found.boxes.tolist(), found.labels.tolist(), found.scores.tolist()
    return {
        "name": sample.name,
        "size": sample.size,
        "picture": _data_url(jpeg.getvalue(), "image/jpeg"),
        "sides": {
            "Truth": list(zip(*truth, strict=True)),
            "Predicted": list(zip(*predicted, strict=True)),
        },
    }


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
