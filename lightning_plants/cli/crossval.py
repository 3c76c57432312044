"""`lightning crossval`: a fresh run for each fold, each in a process of its own."""

import csv
import json
import statistics
import sys
from pathlib import Path

from lightning_plants.cli.fit import config_parser, read_settings
from lightning_plants.core.errors import require
from lightning_plants.core.system.files import atomic
from lightning_plants.core.tables import shown, write_csv
from lightning_plants.runs import series
from lightning_plants.training import run_folder as files

RESULT = "crossval.json"


def main(args: list[str]) -> None:
    parser = config_parser("crossval", "the folder (default: runs/<config>-crossval-<n>)")
    parser.add_argument("--folds", type=int, default=10, metavar="N", help="how many (default: 10)")
    parser.add_argument("--resume", action="store_true", help="has no effect: it always goes on")
    own, overrides = parser.parse_known_args(args)
    require(own.folds > 1, f"--folds is {own.folds}. Give 2 or more.")
    series.refuse_launchers("crossval")
    if (settings := read_settings(parser, own, overrides)) is None:
        return

    from lightning_plants.datamodules.splits.folds import make_folds

    plan, reading = series.read_data(settings), settings.datamodule.reader
    plan["folds"] = folds = make_folds(reading, own.folds)
    print(f"{own.folds} folds of {len(reading.usable)} images. Groups: {reading.dataset.grouping}")
    name = f"{settings.recipes[0].name}-crossval"
    folder = series.claim(own.out, name, "crossval", settings.dump(), plan, RESULT)
    with folder.locked():
        runs = [folder.path / f"fold-{number}" for number in range(1, own.folds + 1)]
        for number, (run, fold) in enumerate(zip(runs, folds, strict=True), 1):
            folder.write_json(split := f"{run.name}.json", fold)
            options = (
                f"--config={folder.path / files.CONFIG}",
                f"--data.split_file={folder.path / split}",
            )
            if code := series.fit(
                run, f"Fold {number} of {own.folds}", [*options, "--predictions"]
            ):
                print(
                    f"Fold {number} has stopped. The same command goes on from it.", file=sys.stderr
                )
                raise SystemExit(max(code, 1))
        _summarise(folder.path, runs)


def _summarise(folder: Path, runs: list[Path]) -> None:
    from lightning_plants.evaluation.intervals import intervals
    from lightning_plants.evaluation.scores import titles_of
    from lightning_plants.evaluation.stats import PerImageStats

    scores = [json.loads((run / files.METRICS).read_bytes()).get("test", {}) for run in runs]
    names = list({name: None for own in scores for name in own})
    values = {name: [own[name] for own in scores if name in own] for name in names}
    mean = {name: statistics.fmean(own) for name, own in values.items()}
    deviation = {name: statistics.stdev(own) for name, own in values.items() if len(own) > 1}
    rows = [*enumerate(scores, 1), ("mean", mean), ("std", deviation)]
    lines = [(title, *map(own.get, names)) for title, own in rows]
    write_csv(folder / "crossval.csv", [("fold", *names), *lines])
    _join_predictions(folder, runs)
    evidence = (PerImageStats.load(run / files.EVIDENCE.format("test")) for run in runs)
    sure = intervals(list(filter(None, evidence)))
    result = {"mean": mean, "std": deviation, "intervals": sure, "folds": scores}
    files.RunFolder(folder).write_json(RESULT, result)
    print(f"\nOn the {len(runs)} held-out folds, mean and standard deviation:")
    for name, title in titles_of(mean).items():
        interval = f"   95% interval {shown(sure[name])}" if name in sure else ""
        print(f"  {title:10}{mean[name]:.3f} ± {deviation.get(name, 0):.3f}{interval}")
    print(
        f"Written to {folder}: {RESULT}, crossval.csv, {files.PREDICTIONS}, and a run for each fold"
    )


def _join_predictions(folder: Path, runs: list[Path]) -> None:
    """Each image's prediction by the model that never saw it."""
    table = []
    for number, run in enumerate(runs, 1):
        with (run / files.PREDICTIONS).open(encoding="utf-8", newline="") as file:
            (_, *columns), *rows = csv.reader(file)
        table += [(number, *row) for split, *row in rows if split == "test"]
    # The cells are safe as they are, and a negative number must stay a number.
    with (
        atomic(folder / files.PREDICTIONS) as partial,
        partial.open("w", encoding="utf-8", newline="") as out,
    ):
        csv.writer(out).writerows([("fold", *columns), *table])
