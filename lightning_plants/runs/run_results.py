"""The files that hold a model's scores."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_plants.core.tables import write_csv
from lightning_plants.evaluation.classification import ClassScorer
from lightning_plants.evaluation.scorer import Scorer
from lightning_plants.training import run_folder as files

_MOST_CLASSES = 5000  # in a confusion matrix


def write_tables(
    folder: files.RunFolder, scorers: Mapping[str, Scorer[Any]], predictions: bool
) -> None:
    for split, scorer in scorers.items():
        scorer.evidence.save(folder.path / files.EVIDENCE.format(split))
        names = scorer.model.class_names
        if isinstance(scorer, ClassScorer) and len(names) <= _MOST_CLASSES:
            counts = zip(names, scorer.confusion().tolist(), strict=True)
            rows = [("true \\ predicted", *names), *((name, *row) for name, row in counts)]
            write_csv(folder.path / files.CONFUSION.format(split), rows)
    if predictions:
        lines = [
            (split, sample.name, *row)
            for split, scorer in scorers.items()
            for sample, result in zip(scorer.samples, scorer.results, strict=True)
            for row in scorer.rows(sample, result)
        ]
        columns = "split", "image", *next(iter(scorers.values())).columns
        write_csv(folder.path / files.PREDICTIONS, [columns, *lines])


def write_metrics(
    folder: files.RunFolder, scorers: Mapping[str, Scorer[Any]], **more: float
) -> None:
    """It is written last, and so marks a finished run."""
    scores = {split: scorer.metrics() for split, scorer in scorers.items()}
    intervals = {split: scorer.intervals for split, scorer in scorers.items()}
    folder.write_json(files.METRICS, {**scores, **more, "intervals": intervals})


def write_report(folder: files.RunFolder, training: Any = None, **subject: Any) -> list[Path]:
    """Returns the plots' files. Whatever goes wrong here, the model and its scores are saved."""
    try:
        from lightning_plants.reports import report
        from lightning_plants.reports.subject import Subject, Training

        about = Subject(**subject, training=training and Training(*training))
        return report.write_report(folder.path / files.REPORT, about)
    except Exception as error:
        again = f"`lightning validate {folder.path} --out DIR` writes one"
        print(f"The report could not be written ({error}). {again}.", file=sys.stderr)
        return []
