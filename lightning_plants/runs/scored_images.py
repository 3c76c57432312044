"""Which images `validate` and `test` score, with their labels in the model's own numbering."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lightning_plants.cli.data_options import given_data_options
from lightning_plants.core.errors import UserError, comma_list, require
from lightning_plants.core.samples import IGNORE, Dataset, Sample, mark_related
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.pretraining import open_folder
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.evaluation.scorer import has_truth
from lightning_plants.models.model import Model
from lightning_plants.runs import summary
from lightning_plants.runs.training.recipes import read_recipe
from lightning_plants.training.earlier_run import mark_seen_images
from lightning_plants.training.run_folder import CONFIG, FINGERPRINT, SPLIT


class RunData(NamedTuple):
    """What a run folder says of its data. All is empty for a model file on its own."""

    settings: dict[str, Any]
    split: dict[str, list[str]]
    fingerprint: dict[str, int]
    weights: str | None = None  # the run that it started from

    @classmethod
    def read(cls, run: Path) -> "RunData":
        """Nothing that the config names is imported."""
        if not all((run / name).is_file() for name in (CONFIG, SPLIT, FINGERPRINT)):
            return cls({}, {}, {})
        try:
            config = read_recipe(run / CONFIG).settings
            split, marks = (json.loads((run / n).read_bytes()) for n in (SPLIT, FINGERPRINT))
            weights = config["model"]["init_args"].get("weights")
            return cls(config["data"]["init_args"], split, marks, weights)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"The run folder {run} is damaged ({error}). Copy the model file elsewhere, "
                "and give it with --data.root."
            ) from error

    def is_of(self, samples: Sequence[Sample]) -> bool:
        """Whether these are the run's images, moved."""
        same = sum(self.fingerprint.get(sample.name) == sample.stamp[0] for sample in samples)
        return 2 * same > len(self.fingerprint)


def images_to_score(
    run: RunData,
    root: str | None,
    options: dict[str, Any],
    split: str,
    model: Model,
    notes: bool = True,
) -> Dataset:
    """The run's own split if these are its images; else the folder's split; else all of them."""
    settings, saved = run.settings, run.split
    own_root = settings.get("root")
    require(
        bool(root or settings),
        f"There is no {CONFIG} beside the model to say which data to use. Give --data.root.",
    )
    is_own = root is None or str(Path(root).expanduser().absolute()) == own_root
    if notes and not (root or own_root):
        print(summary.SAMPLE_NOTICE, file=sys.stderr)
    folder = (
        root
        or own_root
        or sample_folder(settings["sample_scenes"], model.task, settings.get("sample") or "plants")
    )
    own_options = given_data_options(settings) if is_own else {}
    reading = open_folder(folder, Options(model.task, **own_options | options))
    samples = reading.usable
    if not is_own and run.is_of(samples):  # moved, and still to be grouped as the run was
        is_own = True
        reading = open_folder(folder, Options(model.task, **given_data_options(settings) | options))
        samples = reading.usable
    if is_own:
        missing = set(saved[split]) - {sample.name for sample in samples}
        require(
            not missing,
            f"{folder} lacks {split} images of this run: {comma_list(sorted(missing))}. Put "
            "them back, "
            "or give another --data.root.",
        )
        split_of = {name: own for own, names in saved.items() for name in names}
        for sample in samples:  # a split that the run did not have may have been added since
            added = sample.split if sample.split and not saved.get(sample.split) else None
            sample.split = split_of.get(sample.name, added)
    elif not any(sample.split for sample in samples):
        for sample in samples:
            sample.split = split
    reading.group()
    mark_related(samples)
    if is_own and run.weights:
        mark_seen_images(Path(run.weights), reading.dataset)
    samples = reading.dataset.subset(split)
    require(
        has_truth(samples, model.task),
        f"{folder} has no {split} split with labels. Give a folder of labelled images "
        "with --data.root; one with no splits is scored whole.",
    )
    if notes:
        summary.print_notes(reading.dataset)
    if model.class_names:
        renumber(samples, reading.dataset.class_names, model.class_names)
    return replace(reading.dataset, samples=samples, class_names=list(model.class_names))


def renumber(samples: Sequence[Sample], theirs: Sequence[str], ours: Sequence[str]) -> None:
    """Match classes by name, or by number where either side has only numbers for names."""
    by_number = any(list(names) == list(map(str, range(len(names)))) for names in (theirs, ours))
    place = {name: index for index, name in enumerate(ours)}
    if by_number and not place.keys() >= set(theirs):
        place = {name: index for index, name in enumerate(theirs[: len(ours)])}
    table = np.array([place.get(name, -1) for name in theirs])
    used = sorted({label for sample in samples for label in sample.classes})
    unknown = [theirs[label] for label in used if table[label] < 0]
    require(
        not unknown,
        f"{samples[0].root} has the classes {comma_list(unknown)}, but the model knows only "
        f"{comma_list(ours)}. Rename them in the data, or train on it.",
    )
    for sample in samples:
        sample.labels = table[sample.labels]
        if sample.label is not None:
            sample.label = int(table[sample.label])
        if sample.mask is not None:
            classes = {
                value: x if x == IGNORE else int(table[x])
                for value, x in sample.mask.classes.items()
            }
            sample.mask = sample.mask._replace(classes={k: x for k, x in classes.items() if x >= 0})
        if sample.crowds is not None:
            sample.crowds[:, 4] = table[sample.crowds[:, 4].astype(int)]
            sample.crowds = sample.crowds[sample.crowds[:, 4] >= 0]
