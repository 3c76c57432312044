"""Which images a saved model is scored on, with their labels in the model's own numbering."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

from lightning_plants.core.errors import UserError, comma_list, require
from lightning_plants.core.labels import IMAGE_VALUE
from lightning_plants.core.messages import warn
from lightning_plants.core.run_folder import CONFIG, RunFolder
from lightning_plants.core.samples import Dataset, Sample, mark_related
from lightning_plants.core.system.output_folder import PathLike, as_path
from lightning_plants.datamodules.matching import match_classes, match_range
from lightning_plants.datamodules.options import DATA_OPTIONS, Options
from lightning_plants.datamodules.pretraining import open_folder
from lightning_plants.datamodules.splits.grouping import keep_copies_out_of_training
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.runs import summary

_NEW_PHOTOS = (
    "Photos that were added since the run are not scored. To score them, give a folder of them "
    "alone as --data.root"
)


def images_to_score(
    run: RunFolder,
    split: str,
    model: Any,
    root: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    notes: bool = True,
) -> Dataset:
    """The run's own split if these are its images; else the folder's split; else all of them."""
    settings, task, options = run.settings("data"), model.task, dict(options or {})
    require(
        bool(root or settings),
        f"There is no {CONFIG} beside the model to say which data to use. Give --data.root.",
    )
    run_root = settings.get("root")
    is_runs = root is None or str(as_path(root).absolute()) == run_root
    if not (folder := as_path(root) if root else run_root):
        subject: Any = settings.get("sample") or "plants"
        folder = sample_folder(
            settings["sample_scenes"], task.labels, subject, settings.get("sample_held_out")
        )
        if notes:
            warn(summary.SAMPLE_NOTICE)
    as_in_run = {
        name: settings[name] for name in DATA_OPTIONS if settings.get(name) is not None
    } | options
    if task.labels == IMAGE_VALUE:  # another table's column is found by its title
        options.setdefault("class_column", model.class_names[0])
    reader = open_folder(folder, Options(task.name, **as_in_run if is_runs else options))
    if not is_runs and settings:
        reader.check()
        if is_runs := run.has_images(reader.usable):  # moved, and to be grouped as the run was
            reader = open_folder(folder, Options(task.name, **as_in_run))
    match_range(reader.dataset, model.preprocessing.value_range)
    if is_runs:
        reader.readmit(run.side_by_name)
        _restore_split(run, reader.usable, split, folder)
    elif not any(sample.split for sample in reader.usable):
        for sample in reader.usable:
            sample.split = split
    copies = reader.group()
    mark_related(reader.usable)
    if is_runs:
        _mark_pretrained(run, reader.dataset)
        keep_copies_out_of_training(reader.source, copies, run.side_by_name)  # they are not new
        if new := [sample.name for sample in reader.usable if sample.split is None]:
            reader.dataset.notes[_NEW_PHOTOS] = new
    samples = reader.dataset.subset(split)
    require(
        task.labels.has_truth(samples),
        f"{folder} has no {split} split with labels. Give a folder of labelled images "
        "with --data.root; one with no splits is scored whole.",
    )
    if notes:
        summary.print_notes(reader.dataset)
    samples = match_classes(samples, reader.dataset, model.class_names)
    return replace(reader.dataset, samples=samples, class_names=list(model.class_names))


def without_trained(dataset: Dataset, model: Any, run: RunFolder) -> tuple[Dataset, list[str]]:
    """A data set less the images that trained the model or its ancestors, and their names."""
    from lightning_plants.models.ancestry import Ancestry

    is_trained = Ancestry(model, run).trained_on(dataset.samples)
    kept = [
        sample for sample, trained in zip(dataset.samples, is_trained, strict=True) if not trained
    ]
    require(
        model.task.labels.has_truth(kept),
        f"All the labelled images to score in {dataset.root} trained this model, or one that it "
        "started from. Give others, or --include_trained for their scores all the same.",
    )
    return replace(dataset, samples=kept), [s.name for s in compress(dataset.samples, is_trained)]


def _mark_pretrained(run: RunFolder, dataset: Dataset) -> None:
    """Mark the held-out images that the run's starting weights saw, if only without labels."""
    from lightning_plants.models.ancestry import Ancestry
    from lightning_plants.models.file import ModelFile

    with suppress(UserError):  # those weights have gone; the model itself knows the labelled ones
        if weights := run.settings("model").get("weights"):
            Ancestry(ModelFile.read(weights), RunFolder.of_model(weights)).mark_trained_images(
                dataset
            )


def _restore_split(run: RunFolder, samples: Sequence[Sample], split: str, folder: object) -> None:
    """Put each image back in the split that it had in the run."""
    saved = run.split
    missing = set(saved.get(split, ())) - {sample.name for sample in samples}
    require(
        not missing,
        f"{folder} lacks {split} images of this run: {comma_list(sorted(missing))}. Put them "
        "back, or give another --data.root.",
    )
    split_of = run.side_by_name
    for sample in samples:  # a split that the run did not have may have been added since
        added = sample.split if sample.split and not saved.get(sample.split) else None
        sample.split = split_of.get(sample.name, added)
