"""Which images `validate` and `test` score, with their labels in the model's own numbering."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lightning_plants.cli import summary
from lightning_plants.cli.recipes import read_recipe
from lightning_plants.core.errors import UserError, require
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import some
from lightning_plants.datamodules.reading import Reading
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.training.run_folder import CONFIG, SPLIT


def images_to_score(
    run: Path, root: str | None, split: str, class_names: Sequence[str]
) -> list[Sample]:
    """The run's own split if these are its images; else the folder's split; else all of them."""
    settings, saved = _run_data(run)
    require(
        bool(root or settings),
        f"There is no {CONFIG} beside the model to say which data to use. Give --data.root.",
    )
    own_root = root is None or Path(root).expanduser().absolute() == Path(
        settings.get("root") or ""
    )
    if root is None and settings.get("root") is None:
        print(summary.SAMPLE_NOTICE, file=sys.stderr)
        folder: Path | str = sample_folder(settings["sample_scenes"])
    else:
        folder = root or settings["root"]
    reading = Reading(folder, "detect")
    by_name = {sample.name: sample for sample in reading.usable}
    trained_on = saved.get("train", [])
    if own_root or (
        trained_on and 2 * sum(name in by_name for name in trained_on) > len(trained_on)
    ):
        wanted = saved.get(split, [])
        missing = [name for name in wanted if name not in by_name]
        require(
            not missing,
            f"{folder} lacks {split} images of this run: {some(missing)}. Put them back, or give "
            "another --data.root.",
        )
        samples = [by_name[name] for name in wanted]
        samples = samples or [
            s for s in reading.usable if s.split == split and s.name not in {*trained_on}
        ]
    elif any(sample.split for sample in reading.usable):
        samples = [sample for sample in reading.usable if sample.split == split]
    else:
        samples = reading.usable
    require(
        any(len(sample.labels) for sample in samples),
        f"{folder} has no {split} split with labelled objects. Give a folder of labelled images "
        "with --data.root; one with no splits is scored whole.",
    )
    reading.check(samples)
    summary.print_warnings(reading.source.warnings)
    _renumber(samples, reading.dataset.class_names, class_names)
    return samples


def _run_data(run: Path) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The data settings and the split of a run. Nothing that they name is imported."""
    if not ((run / CONFIG).is_file() and (run / SPLIT).is_file()):
        return {}, {}
    try:
        settings = read_recipe(run / CONFIG).settings["data"]["init_args"]
        return settings, json.loads((run / SPLIT).read_bytes())
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{run / CONFIG} or {SPLIT} is damaged ({error}). Copy the model file elsewhere, "
            "and give it with --data.root."
        ) from error


def _renumber(samples: Sequence[Sample], theirs: Sequence[str], ours: Sequence[str]) -> None:
    """Match classes by name, or by number where either side has only numbers for names."""
    by_number = any(list(names) == list(map(str, range(len(names)))) for names in (theirs, ours))
    place = {name: index for index, name in enumerate(ours)}
    if by_number and not place.keys() >= set(theirs):
        place = {name: index for index, name in enumerate(theirs[: len(ours)])}
    table = np.array([place.get(name, -1) for name in theirs])
    used = np.unique(np.concatenate([sample.labels for sample in samples]))
    unknown = [theirs[label] for label in used if table[label] < 0]
    require(
        not unknown,
        f"{samples[0].root} has the classes {some(unknown)}, but the model knows only "
        f"{some(ours)}. Rename them in the data, or train on it.",
    )
    for sample in samples:
        sample.labels = table[sample.labels]
