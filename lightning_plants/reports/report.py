"""`report.html`: one file that opens offline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from lightning_plants.core.files import write_text
from lightning_plants.evaluation.scorer import Scorer
from lightning_plants.evaluation.scoring import titles_of
from lightning_plants.inference.drawing import COLOURS
from lightning_plants.reports.curves import curves
from lightning_plants.reports.examples import EXAMPLES
from lightning_plants.reports.pictures import figure_url


def write_report(
    path: Path,
    *,
    summary: Sequence[str],
    warnings: Sequence[str],
    metrics: Mapping[str, Mapping[str, float]],
    rows: Sequence[Mapping[str, float]],
    best_epoch: int,
    scorers: Mapping[str, Scorer[Any]],
) -> None:
    """Scores, curves, and held-out images with their truth beside the predictions."""
    model = scorers["val"].model
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = pages.get_template(f"{model.task}.html").render(
        run=path.resolve().parent.name,
        summary=summary,
        warnings=warnings,
        metrics=metrics,
        method=scorers["val"].method,
        titles=titles_of(metrics["val"]),
        classes=model.class_names,
        colours=COLOURS,
        best_epoch=best_epoch,
        curves=figure_url(curves(rows, best_epoch)) if rows else None,
        **EXAMPLES[model.task](scorers),
    )
    write_text(path, page)
