"""`lp.crossval`: a fresh run for each fold."""

import csv
import statistics
from typing import Any

from lightning_plants.core import run_folder as files
from lightning_plants.core.errors import check_range, require
from lightning_plants.core.messages import say, spelling
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.system.files import atomic
from lightning_plants.core.system.output_folder import OutputFolder, PathLike
from lightning_plants.core.tables import shown, write_csv
from lightning_plants.core.task import Task
from lightning_plants.runs import series
from lightning_plants.runs.training.request import Configs, Request

RESULT, TABLE = "crossval.json", "crossval.csv"


@spelling("dicts")
def crossval(
    config: Configs,
    root: PathLike | None = None,
    *,
    folds: int = 10,
    out: PathLike | None = None,
    **settings: Any,
) -> Outcome:
    """Cross-validate a config, and return `crossval.json`. The same call goes on after a stop.

    Args:
        config: As for `fit`.
        root: Likewise.
        folds: How many. Related images stay in one fold.
        out: The folder; by default runs/<config>-crossval-<n>.
        settings: `seed`, `model`, `data`, `trainer` and `dataset`, as for `fit`, in plain data.
    """
    check_range("--folds", folds, 2)
    series.refuse_launchers("crossval")
    request = Request.of(config, root, **settings)
    request.require_plain()
    resolved = request.settings()

    from lightning_plants.datamodules.splits.folds import make_folds

    splits = make_folds(reader := series.read_data(resolved), folds)
    say(f"{folds} folds of {len(reader.usable)} images. Groups: {reader.dataset.grouping}")
    folder = series.claim(out, request.name, RESULT, resolved, "crossval", {"folds": splits})
    with folder.locked():
        runs = [RunFolder(folder.path / f"fold-{number}") for number in range(1, folds + 1)]
        for number, (run, split) in enumerate(zip(runs, splits, strict=True), 1):
            folder.write_json(split_file := f"{run.path.name}.json", split)
            arguments = (
                f"--config={folder.path / files.CONFIG}",
                f"--data.split_file={folder.path / split_file}",
                "--predictions",
            )
            require(
                series.train(run, f"Fold {number} of {folds}", arguments),
                f"Fold {number} has stopped. Starting the same job again goes on from it.",
            )
        _join_predictions(folder, runs)
        return _summarise(folder, runs, resolved.model.task)


def _summarise(folder: OutputFolder, runs: list[RunFolder], task: Task) -> Outcome:
    from lightning_plants.evaluation.intervals import intervals
    from lightning_plants.evaluation.stats import PerImageStats

    by_fold = [run.metrics.get("test", {}) for run in runs]
    names = list({name: None for scores in by_fold for name in scores})
    by_name = {name: [scores[name] for scores in by_fold if name in scores] for name in names}
    mean = {name: statistics.fmean(values) for name, values in by_name.items()}
    std = {name: statistics.stdev(values) for name, values in by_name.items() if len(values) > 1}
    rows = [*enumerate(by_fold, 1), ("mean", mean), ("std", std)]
    write_csv(folder.path / TABLE, [("fold", *names), *((k, *map(v.get, names)) for k, v in rows)])
    stats = (PerImageStats.load(run.path / files.STATS.format("test")) for run in runs)
    bounds = intervals(list(filter(None, stats)), task.scores)
    result = {"mean": mean, "std": std, "intervals": bounds, "folds": by_fold}
    folder.write_json(RESULT, result)
    lines = [f"On the {len(runs)} held-out folds, mean and standard deviation:"]
    for name, title in task.titles(mean).items():
        interval = f"   95% interval {shown(bounds[name])}" if name in bounds else ""
        lines.append(f"  {title:10}{mean[name]:.3f} ± {std.get(name, 0):.3f}{interval}")
    lines.append(
        f"Written to {folder}: {RESULT}, {TABLE}, {files.PREDICTIONS}, and a run for each fold"
    )
    return Outcome(result, lines, folder.path)


def _join_predictions(folder: OutputFolder, runs: list[RunFolder]) -> None:
    """Write each image's prediction by the model that never saw it."""
    table = []
    for number, run in enumerate(runs, 1):
        with (run.path / files.PREDICTIONS).open(encoding="utf-8", newline="") as file:
            (_, *columns), *rows = csv.reader(file)
        table += [(number, *row) for split, *row in rows if split == "test"]
    # The cells are safe as they are, and a negative number must stay a number.
    with (
        atomic(folder.path / files.PREDICTIONS) as partial,
        partial.open("w", encoding="utf-8", newline="") as out,
    ):
        csv.writer(out).writerows([("fold", *columns), *table])
