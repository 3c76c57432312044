"""The files that hold a model's scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_plants.core import run_folder as files
from lightning_plants.core.errors import print_traceback_if_debugging
from lightning_plants.core.messages import by_caller, warn
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.tables import write_csv
from lightning_plants.evaluation.scoring import Evaluation


def write_tables(
    folder: RunFolder, evaluations: Mapping[str, Evaluation], predictions: bool
) -> None:
    """Write each split's per-image statistics, its task's tables and, if asked, its predictions."""
    for split, evaluation in evaluations.items():
        evaluation.stats.save(folder.path / files.STATS.format(split))
        for name, rows in evaluation.metric.tables(evaluation.samples, evaluation.results).items():
            write_csv(folder.path / f"{name}_{split}.csv", rows)
    if predictions:
        lines = [
            (split, sample.name, *row)
            for split, evaluation in evaluations.items()
            for sample, result in zip(evaluation.samples, evaluation.results, strict=True)
            for row in evaluation.metric.rows(sample, result)
        ]
        columns = "split", "image", *next(iter(evaluations.values())).metric.columns
        write_csv(folder.path / files.PREDICTIONS, [columns, *lines])


def write_metrics(folder: RunFolder, evaluations: Mapping[str, Evaluation], **more: float) -> None:
    """Write `metrics.json`. It comes last, and so marks a finished run."""
    scores = {split: evaluation.metrics() for split, evaluation in evaluations.items()}
    intervals = {split: evaluation.intervals for split, evaluation in evaluations.items()}
    folder.write_json(files.METRICS, {**scores, **more, "intervals": intervals})


def write_report(folder: RunFolder, training: Any = None, **subject: Any) -> list[Path]:
    """Write the report, and return its plots' files. A fault in it costs no model and no score."""
    try:
        from lightning_plants.reports import report
        from lightning_plants.reports.subject import Subject, Training

        about = Subject(**subject, training=training and Training(**training))
        return report.write_report(folder.path / files.REPORT, about)
    except Exception as error:
        print_traceback_if_debugging(error)
        again = by_caller(f"lightning validate {folder} --out DIR", "lp.validate(run, out=...)")
        warn(f"The report could not be written ({error}). `{again}` writes one.")
        return []
