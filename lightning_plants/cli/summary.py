"""The sentences that say what a run uses and what it scored."""

import sys
from collections.abc import Iterable, Mapping

from lightning_plants.core.samples import SPLITS, Dataset
from lightning_plants.datamodules.folder import some
from lightning_plants.evaluation.detection import TITLES
from lightning_plants.models import Model

SAMPLE_NOTICE = (
    "No --data.root was given: this run uses the built-in synthetic sample, and its scores say "
    "nothing about real plants."
)


def describe_data(dataset: Dataset) -> str:
    counts = [f"{len(own)} {split}" for split in SPLITS if (own := dataset.subset(split))]
    return (
        f"Data: {dataset.root} ({dataset.format}); {', '.join(counts)} images; "
        f"classes: {some(dataset.class_names)}"
    )


def describe_model(model: Model, weights: str) -> str:
    parts, count = model.architecture, sum(p.numel() for p in model.parameters())
    neck = f"{parts.neck} neck, " if parts.neck else ""
    return (
        f"Model: {parts.backbone} ({weights}), {neck}{parts.head} head; "
        f"{count / 1e6:.1f} M parameters; {model.preprocessing.image_size} px"
    )


def describe_scores(metrics: Mapping[str, float], ending: str = "") -> str:
    """The scores of all classes, or with the ending `/<class>` those of one."""
    return "  ".join(f"{title} {metrics[name + ending]:.3f}" for name, title in TITLES.items())


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Note: {warning}", file=sys.stderr)
