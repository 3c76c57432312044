"""Gathering finished runs for a comparison, and telling its outcome."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from lightning_plants.cli import options
from lightning_plants.cli.text_table import print_table
from lightning_plants.core.errors import UserError, comma_list, require
from lightning_plants.core.samples import Sample, evenly
from lightning_plants.core.system.hardware import chosen_device, describe_device, keep_freed_memory
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.evaluation.comparison import Arm, Comparison
from lightning_plants.evaluation.scoring import SCORERS, score_samples
from lightning_plants.evaluation.stats import PerImageStats
from lightning_plants.models.file import ModelFile, load_model
from lightning_plants.reports import comparison as page
from lightning_plants.reports.methods import speed_of
from lightning_plants.runs.scored_images import RunData, images_to_score
from lightning_plants.training import run_folder as files

RESULT, PAGE = "comparison.json", "comparison.html"
_SPLITS = ("test", "val")
_SHOWN = 4  # photos, with each model's predictions


def _metrics(run: Path) -> dict[str, Any]:
    try:
        metrics = json.loads((run / files.METRICS).read_bytes())
        return metrics | {"val": dict(metrics["val"])}
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{run / files.METRICS} is damaged ({error}).") from error


def _evidence(run: Path, split: str, device: torch.device) -> PerImageStats | None:
    """A run that has none on file is scored again, if its data is still there."""
    if saved := PerImageStats.load(run / files.EVIDENCE.format(split)):
        return saved
    try:
        model = load_model(run)
        dataset = images_to_score(RunData.read(run), None, {}, split, model, notes=False)
        return score_samples(model, dataset.samples, device).evidence
    except UserError as error:
        print(f"Note: {run} gets no intervals. {error}", file=sys.stderr)
        return None


def _arm(title: str, runs: Sequence[Path], device: torch.device) -> Arm:
    metrics = list(map(_metrics, runs))
    splits = [split for split in _SPLITS if all(split in own for own in metrics)]
    found = {split: [_evidence(run, split, device) for run in runs] for split in splits}
    evidence: Any = {split: own for split, own in found.items() if all(own)}
    return Arm(title, metrics, evidence, list(map(files.read_history, runs)))


def _try_out(arms: list[Arm], runs: Sequence[Path], device: torch.device) -> page.SideBySide:
    """Time each model on the same photos, and draw what it makes of them. One is held at a time."""
    samples: list[Sample] = []
    shown = page.SideBySide()
    for arm, run in zip(arms, runs, strict=True):
        try:
            model = load_model(run).to(device)
        except UserError as error:
            print(f"Note: {run} is not timed. {error}", file=sys.stderr)
            continue
        if not samples:
            with suppress(UserError):
                held_out = images_to_score(RunData.read(run), None, {}, "val", model, notes=False)
                samples = evenly(
                    [s for s in held_out.samples if s.classes] or held_out.samples, _SHOWN
                )
                shown.add_truth(samples, model)
        photos: list[Any] = [sample.source() for sample in samples] or [draw_scene(0).image]
        arm.speed = speed_of(model, photos * 8)
        shown.add(arm.title, model)
    return shown


def compare(
    runs: Mapping[str, Sequence[Path]],
    out: Path | None,
    *,
    claims: bool = False,
    failed: Sequence[str] = (),
    device: str | None = None,
    as_json: bool = False,
) -> None:
    """`runs` has each title's runs, one for each seed. `out` is made if it `claims` it."""
    keep_freed_memory()
    firsts, on = [own[0] for own in runs.values()], chosen_device(device)
    tasks = {ModelFile.read(run).task for run in firsts}
    task = "detect" if tasks == {"detect", "segment"} else min(tasks)
    require(
        len(tasks - {"segment"} if task == "detect" else tasks) == 1,
        f"These runs are for different tasks ({comma_list(sorted(tasks))}), and share no score.",
    )
    arms = [_arm(title, own, on) for title, own in runs.items()]
    shown = _try_out(arms, firsts, on)
    splits = [split for split in _SPLITS if all(split in arm.metrics[0] for arm in arms)]
    comparisons = {split: Comparison(arms, split, SCORERS[task].monitor) for split in splits}

    folder = files.RunFolder(files.RunFolder.claim(out, "compare") if claims or not out else out)
    if claims:
        options.mark_results(folder.path, "compare", runs=list(map(str, firsts)))
    page.write_comparison(folder.path / PAGE, comparisons, shown, describe_device(on), failed)
    result = {split: own.as_json() for split, own in comparisons.items()}
    speeds = {arm.title: {key: arm.speed.get(key) for key in page.SPEED} for arm in arms}
    folder.write_json(RESULT, content := {**result, "speed": speeds, "failed": list(failed)})
    if as_json:
        print(json.dumps(content))
        return
    for split, own in comparisons.items():
        table = page.scores_table(own, split)
        print(table.caption)
        print_table(table.titles, table.rows)
        print(*own.verdicts(), "", sep="\n")
    print(f"Written to {folder.path}: {PAGE}, {RESULT}, figures/, tables/")
