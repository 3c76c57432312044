"""The sentences that say what a run uses and what it scored."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from lightning_plants.core.errors import comma_list
from lightning_plants.core.messages import warn
from lightning_plants.core.samples import EXCLUDED, SPLITS, Dataset, describe_notes
from lightning_plants.core.tables import shown
from lightning_plants.core.task import Task

if TYPE_CHECKING:  # a refusal need not wait for torch
    from lightning.pytorch import Trainer

    from lightning_plants.datamodules.module import PlantData
    from lightning_plants.evaluation.scoring import Evaluation
    from lightning_plants.models.model import Model

SAMPLE_NOTICE = (
    "No --data.root was given: this run uses the built-in synthetic sample, and its scores say "
    "nothing about real plants."
)


def describe_data(dataset: Dataset) -> str:
    counts = [
        f"{count} {split}" for split in (*SPLITS, EXCLUDED) if (count := len(dataset.subset(split)))
    ]
    classes = f"; classes: {comma_list(dataset.class_names)}" if dataset.class_names else ""
    return f"Data: {dataset.root} ({dataset.format}); {', '.join(counts)} images{classes}"


def describe_model(model: Model, weights: str) -> str:
    parts, count = model.architecture, sum(p.numel() for p in model.parameters())
    neck = f"{parts.neck} neck, " if parts.neck else ""
    return (
        f"Model: {parts.backbone} ({weights}), {neck}{parts.head} head; "
        f"{count / 1e6:.1f} M parameters; {model.preprocessing.image_size} px"
    )


def describe_training(data: PlantData, trainer: Trainer) -> str:
    device, ranks = trainer.strategy.root_device, trainer.world_size
    examples = len(data.examples("train"))
    batch_size = min(data.batch_size, math.ceil(examples * data.draws_each / ranks))
    places = {"device": "on the device", "disk": "cached on disk", "none": "decoded at each use"}
    pixels = places[data.pixels.to(device).where]
    if data.pixels.where == "none" and data.cache != "none":
        pixels += ", as the cache folder or --data.cache_gb cannot hold them"
    where, each = (f"{ranks} x {device.type}", " each") if ranks > 1 else (device, "")
    tile = data.preprocessing.tile
    what = f"{examples} tiles of {tile} px" if tile else "images"
    each += f" windows of {data.window} px" if data.window else ""
    return f"Training: {where}, {trainer.precision}, batches of {batch_size}{each}; {what} {pixels}"


def describe_scores(metrics: Mapping[str, float], task: Task, key: str = "{}") -> str:
    """A task's scores, as far as `metrics` has them under names of the pattern `key`."""
    named = {score.title: key.replace("{}", name, 1) for name, score in task.scores.items()}
    return "  ".join(
        f"{title} {metrics[name]:.3f}" for title, name in named.items() if name in metrics
    )


def score_lines(evaluations: Mapping[str, Evaluation]) -> Iterator[str]:
    """Each split's scores and intervals, with those of the untouched groups where it has them."""
    from lightning_plants.evaluation.intervals import why_none

    for split, evaluation in evaluations.items():
        metrics, task, intervals = evaluation.overall(), evaluation.task, evaluation.intervals
        names = evaluation.model.class_names
        metrics = {
            key: value
            for key, value in metrics.items()
            if task.is_telling(key.removeprefix("untouched_"), names)
        }
        yield f"  {split:4}  {describe_scores(metrics, task)}{_describe_untouched(metrics, task)}"
        titles = task.titles(intervals)
        bounds = [f"{titles[k]} {shown(intervals[k])}" for k in task.headline if k in titles]
        text = f"95% intervals: {', '.join(bounds)}" if bounds else why_none(evaluation.groups)
        yield f"        {text}"


def _describe_untouched(metrics: Mapping[str, float], task: Task) -> str:
    """The scores without the groups that straddle the split, where there are any."""
    if "untouched_images" not in metrics:
        return ""
    count, scores = metrics["untouched_images"], describe_scores(metrics, task, "untouched_{}")
    if not scores:
        return "  (every labelled image is related to a training image)"
    return f"  (the {count:.0f} images of untouched groups: {scores})"


def print_notes(dataset: Dataset) -> None:
    for line in describe_notes(dataset.notes, 3):
        warn(f"Note: {line}")
    if any(len(places) > 3 for places in dataset.notes.values()):
        warn("`lightning audit` shows more.")
