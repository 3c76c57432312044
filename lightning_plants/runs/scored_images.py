"""Which images a saved model is scored on, with their labels in the model's own numbering."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.identity import ImageId, found_among
from lightning_plants.core.labels import IMAGE_VALUE
from lightning_plants.core.messages import warn
from lightning_plants.core.run_folder import CONFIG, RunFolder
from lightning_plants.core.samples import Dataset, Sample, mark_related
from lightning_plants.core.system.output_folder import PathLike, as_path
from lightning_plants.datamodules.matching import match_classes, match_range
from lightning_plants.datamodules.options import DATA_OPTIONS, Options
from lightning_plants.datamodules.pretraining import open_folder
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.runs import summary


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
        folder = sample_folder(settings["sample_scenes"], task.labels, subject)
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
        if is_runs := _are_of(run, reader.usable):  # moved, and to be grouped as the run was
            reader = open_folder(folder, Options(task.name, **as_in_run))
    match_range(reader.dataset, model.preprocessing.value_range)
    if is_runs:
        _restore_split(run, reader.usable, split, folder)
    elif not any(sample.split for sample in reader.usable):
        for sample in reader.usable:
            sample.split = split
    reader.group()
    mark_related(reader.usable)
    if is_runs and (weights := run.settings("model").get("weights")):
        RunFolder.of_model(weights).mark_trained_images(reader.dataset)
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


def _are_of(run: RunFolder, samples: Sequence[Sample]) -> bool:
    """Whether most of the run's images are among these, under the same names."""
    recorded = {image.name: image for image in run.images()}
    namesakes = [ImageId.of(sample) for sample in samples if sample.name in recorded]
    return 2 * sum(found_among(namesakes, recorded.values())) > len(recorded)


def _restore_split(run: RunFolder, samples: Sequence[Sample], split: str, folder: object) -> None:
    """Put each image back in the split that it had in the run."""
    saved = run.split
    missing = set(saved.get(split, ())) - {sample.name for sample in samples}
    require(
        not missing,
        f"{folder} lacks {split} images of this run: {comma_list(sorted(missing))}. Put them "
        "back, or give another --data.root.",
    )
    split_of = {name: side for side, names in saved.items() for name in names}
    for sample in samples:  # a split that the run did not have may have been added since
        added = sample.split if sample.split and not saved.get(sample.split) else None
        sample.split = split_of.get(sample.name, added)
