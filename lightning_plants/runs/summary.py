"""The sentences that say what a run uses and what it scored."""

import math
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import EXCLUDED, SPLITS, Dataset, describe_notes
from lightning_plants.core.tables import shown
from lightning_plants.evaluation.intervals import why_none
from lightning_plants.evaluation.scores import titles_of
from lightning_plants.models.model import Model

if TYPE_CHECKING:  # `validate` need not wait for Lightning
    from lightning.pytorch import Trainer

    from lightning_plants.datamodules.module import PlantData

SAMPLE_NOTICE = (
    "No --data.root was given: this run uses the built-in synthetic sample, and its scores say "
    "nothing about real plants."
)


def describe_data(dataset: Dataset) -> str:
    counts = [
        f"{len(own)} {split}" for split in (*SPLITS, EXCLUDED) if (own := dataset.subset(split))
    ]
    classes = f"; classes: {comma_list(dataset.class_names)}" * bool(dataset.class_names)
    return f"Data: {dataset.root} ({dataset.format}); {', '.join(counts)} images{classes}"


def describe_model(model: Model, weights: str) -> str:
    parts, count = model.architecture, sum(p.numel() for p in model.parameters())
    neck = f"{parts.neck} neck, " if parts.neck else ""
    return (
        f"Model: {parts.backbone} ({weights}), {neck}{parts.head} head; "
        f"{count / 1e6:.1f} M parameters; {model.preprocessing.image_size} px"
    )


def describe_training(data: "PlantData", trainer: "Trainer") -> str:
    device, ranks = trainer.strategy.root_device, trainer.world_size
    examples = len(data.examples("train"))
    batch_size = min(data.batch_size, math.ceil(examples * data.windows_each / ranks))
    places = {"device": "on the device", "disk": "cached on disk", "none": "decoded at each use"}
    pixels = places[data.pixels.to(device).where]
    if data.pixels.where == "none" and data.cache != "none":
        pixels += ", as the cache folder or --data.cache_gb cannot hold them"
    where, each = (f"{ranks} x {device.type}", " each") if ranks > 1 else (device, "")
    tile = data.preprocessing.tile
    what = f"{examples} tiles of {tile} px" if tile else "images"
    each += f" windows of {data.window} px" * bool(data.window)
    return f"Training: {where}, {trainer.precision}, batches of {batch_size}{each}; {what} {pixels}"


def describe_scores(metrics: Mapping[str, float], key: str = "{}") -> str:
    """The scores whose names in `metrics` follow the pattern `key`."""
    named = {title: key.replace("{}", name, 1) for name, title in titles_of(metrics).items()}
    return "  ".join(
        f"{title} {metrics[name]:.3f}" for title, name in named.items() if name in metrics
    )


def print_scores(scorers: Mapping[str, Any]) -> None:
    """Each split's scores and intervals, with those of the untouched groups where it has them."""
    for split, scorer in scorers.items():
        metrics, intervals = scorer.overall(), scorer.intervals
        print(f"  {split:4}  {describe_scores(metrics)}{_describe_untouched(metrics)}")
        titles = titles_of(metrics)
        sure = [
            f"{titles[k]} {shown(intervals[k])}"
            for k in scorer.headline
            if k in titles and k in intervals
        ]
        print(
            f"        95% intervals: {', '.join(sure)}"
            if sure
            else f"        {why_none(scorer.groups)}"
        )


def _describe_untouched(metrics: Mapping[str, float]) -> str:
    """Where groups straddle the split: the scores without them, to follow the whole ones."""
    if "untouched_images" not in metrics:
        return ""
    count, scores = metrics["untouched_images"], describe_scores(metrics, "untouched_{}")
    if not scores:
        return "  (every labelled image is related to a training image)"
    return f"  (the {count:.0f} images of untouched groups: {scores})"


def print_notes(dataset: Dataset) -> None:
    for line in describe_notes(dataset.notes, 3):
        print(f"Note: {line}", file=sys.stderr)
    if any(len(places) > 3 for places in dataset.notes.values()):
        print("`lightning audit` lists them all.", file=sys.stderr)
