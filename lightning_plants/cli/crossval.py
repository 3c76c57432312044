"""`lightning crossval`: a fresh run for each fold, each in a process of its own."""

import csv
import itertools
import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from lightning_plants.cli.devices import launched_job
from lightning_plants.cli.fit import config_parser, read_settings
from lightning_plants.core.errors import UserError, require
from lightning_plants.core.files import atomic, write_text
from lightning_plants.core.tables import write_csv
from lightning_plants.training import run_folder as files

if TYPE_CHECKING:
    from lightning_plants.cli.settings import Settings

PLAN = "folds.json"
RESULT = "crossval.json"


def main(args: list[str]) -> None:
    parser = config_parser("crossval", "the folder (default: runs/<config>-crossval-<n>)")
    parser.add_argument("--folds", type=int, default=10, metavar="N", help="how many (default: 10)")
    parser.add_argument("--resume", action="store_true", help="has no effect: it always goes on")
    own, overrides = parser.parse_known_args(args)
    require(own.folds > 1, f"--folds is {own.folds}. Give 2 or more.")
    require(
        not launched_job(),
        "crossval starts its own processes. Run it once, without torchrun or srun, and give "
        "--trainer.devices for the GPUs of that node.",
    )
    if (settings := read_settings(parser, own, overrides)) is None:
        return
    plan = _plan(settings, own.folds)
    folder = _claim(own.out, f"{settings.recipes[0].name}-crossval", settings.dump(), plan)
    try:
        with FileLock(folder / "crossval.lock", timeout=0):
            runs = [_run_fold(folder, n, plan["folds"]) for n in range(1, own.folds + 1)]
            _summarise(folder, runs)
    except Timeout as error:
        raise UserError(f"Another crossval is working in {folder}. Give another --out.") from error


def _plan(settings: "Settings", count: int) -> dict[str, Any]:
    """The folds, and a mark of the images and labels that they were made of."""
    from lightning_plants.cli import summary
    from lightning_plants.datamodules.folds import make_folds
    from lightning_plants.datamodules.memo import digest

    data = settings.datamodule
    if data.root is None:
        print(summary.SAMPLE_NOTICE)
    data.set_task(settings.model.kind)
    _ = data.pixels  # one decoding serves the groups and every fold
    folds = make_folds(data.reading, count)
    samples = data.reading.usable
    print(f"{count} folds of {len(samples)} images. Groups: {data.reading.dataset.grouping}")
    labels = [(s.name, s.stamp[0], s.label, s.labels.tolist(), s.boxes.tolist()) for s in samples]
    return {"data": digest([data.reading.dataset.class_names, labels]), "folds": folds}


def _claim(out: Path | None, name: str, config: str, plan: dict[str, Any]) -> Path:
    """A new folder, or the one in which this same job was begun."""
    planned = json.dumps(plan)

    def holds(path: Path, file: str, text: str) -> bool:
        return (path / file).is_file() and (path / file).read_bytes() == text.encode(
            errors="backslashreplace"
        )

    if out and (out / PLAN).is_file():
        for file, text, what in (
            (files.CONFIG, config, "settings"),
            (PLAN, planned, "data or folds"),
        ):
            require(
                holds(out, file, text),
                f"{out} was begun with other {what}. Give the same to go on, or another --out.",
            )
        return out
    numbered = (Path("runs", f"{name}-{n}") for n in itertools.count(1))
    for path in () if out else itertools.takewhile(Path.exists, numbered):
        is_same = holds(path, files.CONFIG, config) and holds(path, PLAN, planned)
        if is_same and not (path / RESULT).exists():
            return path
    path = files.RunFolder.create(out, name).path
    write_text(path / files.CONFIG, config)
    write_text(path / PLAN, planned)
    return path


def _run_fold(folder: Path, number: int, folds: list[dict[str, list[str]]]) -> Path:
    run, split = folder / f"fold-{number}", folder / f"fold-{number}.json"
    if (run / files.METRICS).is_file():
        print(f"\nFold {number} of {len(folds)} is finished already.", flush=True)
        return run
    print(f"\nFold {number} of {len(folds)}", flush=True)
    if run.exists():
        shutil.rmtree(run)
    write_text(split, json.dumps(folds[number - 1]))
    options = [f"--config={folder / files.CONFIG}", f"--data.split_file={split}", f"--out={run}"]
    command = [sys.executable, "-m", "lightning_plants", "fit", *options, "--predictions"]
    if code := subprocess.call(command):
        print(f"Fold {number} has stopped. The same command goes on from it.", file=sys.stderr)
        raise SystemExit(code if code > 0 else 1)
    return run


def _summarise(folder: Path, runs: list[Path]) -> None:
    from lightning_plants.evaluation.scoring import titles_of

    scores = [json.loads((run / files.METRICS).read_bytes()).get("test", {}) for run in runs]
    names = list({name: None for own in scores for name in own})
    values = {name: [own[name] for own in scores if name in own] for name in names}
    mean = {name: statistics.fmean(own) for name, own in values.items()}
    deviation = {name: statistics.stdev(own) for name, own in values.items() if len(own) > 1}
    rows = [*enumerate(scores, 1), ("mean", mean), ("std", deviation)]
    lines = [(title, *map(own.get, names)) for title, own in rows]
    write_csv(folder / "crossval.csv", [("fold", *names), *lines])
    _join_predictions(folder, runs)
    result = {"mean": mean, "std": deviation, "folds": scores}
    files.RunFolder(folder).write_json(RESULT, result)
    print(f"\nOn the {len(runs)} held-out folds, mean and standard deviation:")
    for name, title in titles_of(mean).items():
        print(f"  {title:10}{mean[name]:.3f} ± {deviation.get(name, 0):.3f}")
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
