"""The tables that a finished run leaves."""

from collections.abc import Mapping
from typing import Any

from lightning_plants.core.tables import write_csv
from lightning_plants.evaluation.classification import ClassScorer
from lightning_plants.evaluation.scorer import Scorer
from lightning_plants.training import run_folder as files

_MOST_CLASSES = 5000  # in a confusion matrix


def write_results(
    folder: files.RunFolder,
    metrics: Mapping[str, Any],
    scorers: Mapping[str, Scorer[Any]],
    predictions: bool,
) -> None:
    """`metrics.json` comes last, and so marks a finished run."""
    for split, scorer in scorers.items():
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
        columns = "split", "image", *scorers["val"].columns
        write_csv(folder.path / files.PREDICTIONS, [columns, *lines])
    folder.write_json(files.METRICS, metrics)
