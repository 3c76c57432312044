"""`lp.compare`: finished runs side by side, with paired differences."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from lightning_plants.core import run_folder as files
from lightning_plants.core.errors import UserError, comma_list, require
from lightning_plants.core.messages import warn
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.samples import Sample, evenly
from lightning_plants.core.system.output_folder import OutputFolder, PathLike, check_free
from lightning_plants.core.task import Task
from lightning_plants.runs.scored_images import images_to_score
from lightning_plants.runs.training.resuming import flat_settings

if TYPE_CHECKING:
    import torch

    from lightning_plants.evaluation.comparison import Arm
    from lightning_plants.reports.comparison import SideBySide

RESULT, PAGE = "comparison.json", "comparison.html"
_SPLITS = ("test", "val")
_SHOWN = 4  # photos, with each model's predictions


def compare(
    *runs: PathLike | Sequence[PathLike], out: PathLike | None = None, device: str | None = None
) -> Outcome:
    """Measure runs against the first, write a page on them, and return `comparison.json`.

    Args:
        runs: Two or more finished runs, singly or in a list.
        out: A new or empty folder; by default runs/compare-<n>.
        device: Where the models are timed; by default a GPU if there is one.
    """
    listed = [
        x for entry in runs for x in ([entry] if isinstance(entry, str | os.PathLike) else entry)
    ]
    folders = [run if isinstance(run, RunFolder) else RunFolder.of_model(run) for run in listed]
    require(len(folders) > 1, "Give two or more runs to compare.")
    for run in folders:
        require(
            run.has(files.METRICS, files.MODEL),
            f"{run} is not a finished run: it lacks {files.METRICS} or {files.MODEL}.",
        )
    check_free(out)
    titles = [run.path.resolve().name for run in folders]
    if len(set(titles)) < len(titles):
        titles = [f"{number}: {run}" for number, run in enumerate(folders, 1)]

    def claim() -> OutputFolder:
        (folder := OutputFolder.claim(out, "compare")).mark("compare", runs=list(map(str, folders)))
        return folder

    return compare_arms(
        {title: [run] for title, run in zip(titles, folders, strict=True)}, claim, device
    )


def compare_arms(
    runs: Mapping[str, Sequence[RunFolder]],
    claim: Callable[[], OutputFolder],
    device: str | None = None,
    failed: Sequence[str] = (),
) -> Outcome:
    """Compare each title's runs, one for each seed. `claim` gives the folder, once all is well."""
    from lightning_plants.core.system.hardware import (
        chosen_device,
        describe_device,
        keep_freed_memory,
    )
    from lightning_plants.evaluation.comparison import Comparison
    from lightning_plants.models.file import ModelFile
    from lightning_plants.reports import comparison as page
    from lightning_plants.reports.text_table import text_table

    keep_freed_memory()
    firsts, on = [seeds[0] for seeds in runs.values()], chosen_device(device)
    task = _shared_task([ModelFile.read(run).task for run in firsts])
    arms = [_arm(title, seeds, on) for title, seeds in runs.items()]
    pictures = _try_out(arms, firsts, on)
    splits = [split for split in _SPLITS if all(split in arm.metrics[0] for arm in arms)]
    comparisons = {split: Comparison(arms, split, task) for split in splits}

    folder, lines = claim(), []
    page.write_comparison(folder.path / PAGE, comparisons, pictures, describe_device(on), failed)
    result: dict[str, Any] = {split: of_split.as_json() for split, of_split in comparisons.items()}
    result["speed"] = {arm.title: {key: arm.speed.get(key) for key in page.SPEED} for arm in arms}
    result["failed"] = list(failed)
    folder.write_json(RESULT, result)
    for split, comparison in comparisons.items():
        table = page.scores_table(comparison, split)
        lines += [table.caption, text_table(table.titles, table.rows), *comparison.verdicts(), ""]
    if (table := page.settings_table(comparisons[splits[0]])).rows:
        lines += [table.caption, text_table(table.titles, table.rows), ""]
    lines.append(f"Written to {folder}: {PAGE}, {RESULT}, figures/, tables/")
    return Outcome(result, lines, folder.path, not failed)


def _shared_task(tasks: Sequence[Task]) -> Task:
    """The task whose scores all of them have, as a mask model has a detector's."""
    task = min(tasks, key=lambda task: len(task.scores))
    require(
        all(isinstance(other, type(task)) for other in tasks),
        f"These runs are for different tasks ({comma_list(sorted(set(map(str, tasks))))}), and "
        "share no score.",
    )
    return task


def _arm(title: str, runs: Sequence[RunFolder], device: torch.device) -> Arm:
    from lightning_plants.evaluation.comparison import Arm

    metrics = [run.metrics for run in runs]
    for run, scores in zip(runs, metrics, strict=True):
        require(isinstance(scores.get("val"), dict), f"{run.path / files.METRICS} is damaged.")
    splits = [split for split in _SPLITS if all(split in scores for scores in metrics)]
    stats = {split: [_stats(run, split, device) for run in runs] for split in splits}
    whole = {split: seeds for split, seeds in stats.items() if all(seeds)}
    settings = dict(flat_settings(runs[0].config)) if runs[0].has(files.CONFIG) else {}
    return Arm(title, metrics, whole, [run.history_rows() for run in runs], settings)


def _stats(run: RunFolder, split: str, device: torch.device) -> Any:
    """A run's per-image statistics. One that has none on file is scored again, if it can be."""
    from lightning_plants.evaluation.scoring import sample_loader, score_model
    from lightning_plants.evaluation.stats import PerImageStats
    from lightning_plants.models.file import load_model

    if saved := PerImageStats.load(run.path / files.STATS.format(split)):
        return saved
    try:
        model = load_model(run)
        samples = images_to_score(run, split, model, notes=False).samples
        return score_model(model, sample_loader(model, samples, device)).stats
    except UserError as error:
        warn(f"Note: {run} gets no intervals. {error}")
        return None


def _try_out(arms: list[Arm], runs: Sequence[RunFolder], device: torch.device) -> SideBySide:
    """Time each model on the same photos, and draw what it makes of them. One is held at a time."""
    from lightning_plants.datamodules.synthetic.scenes import draw_scene
    from lightning_plants.models.file import load_model
    from lightning_plants.reports.comparison import SideBySide
    from lightning_plants.reports.methods import speed_of

    samples: list[Sample] = []
    pictures = SideBySide()
    for arm, run in zip(arms, runs, strict=True):
        try:
            model = load_model(run).to(device)
        except UserError as error:
            warn(f"Note: {run} is not timed. {error}")
            continue
        if not samples:
            with suppress(UserError):
                held_out = images_to_score(run, "val", model, notes=False).samples
                samples = evenly([s for s in held_out if s.is_labelled] or held_out, _SHOWN)
                pictures.add_truth(samples, model)
        photos: list[Any] = [sample.source() for sample in samples] or [draw_scene(0).image]
        arm.speed = speed_of(model, photos * 8)
        pictures.add(arm.title, model)
    return pictures
