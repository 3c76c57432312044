"""A data set's counts, sizes, notes and leaks, as text or as JSON."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from lightning_plants.core.labels import IMAGE_VALUE
from lightning_plants.core.messages import by_caller, spelled
from lightning_plants.core.samples import EXCLUDED, SPLITS, Dataset, Sample
from lightning_plants.core.task import labels_of
from lightning_plants.datamodules.splits.thumbnails import ThumbnailIndex
from lightning_plants.reports.text_table import text_table

_SHOWN = 5  # places of each note
_PERCENTILES = {"min": 0, "5%": 5, "median": 50, "95%": 95, "max": 100}


def counts(dataset: Dataset) -> dict[str, dict[str, Any]]:
    """For each split its images, and by class its objects or, without objects, its images."""
    table, kind = {}, labels_of(dataset)
    for split in (*SPLITS, EXCLUDED):
        if samples := dataset.subset(split):
            labels = Counter(
                label
                for s in samples
                for label in (s.labels.tolist() if kind.has_objects else s.classes)
            )
            names = [] if kind == IMAGE_VALUE else list(enumerate(dataset.class_names))
            by_class = {
                name: labels[label] for label, name in names if label or not kind.has_background
            }
            table[split] = {"images": len(samples), "classes": by_class}
    return table


def sizes(dataset: Dataset) -> dict[str, dict[str, float]]:
    """Percentiles of the images' and the objects' sizes."""
    samples = dataset.samples
    measures: dict[str, np.ndarray] = {
        "image width, px": np.array([sample.size[0] for sample in samples]),
        "image height, px": np.array([sample.size[1] for sample in samples]),
    }
    if values := [sample.value for sample in samples if sample.value is not None]:
        measures[dataset.class_names[0]] = np.array(values)
    if labels_of(dataset).has_objects:
        boxes = np.concatenate([s.boxes for s in samples])
        per_image = [len(s.boxes) for s in samples]
        side = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))
        long_side = np.repeat([max(sample.size) for sample in samples], per_image)
        measures["objects in an image"] = np.array(per_image)
        measures["object side, px"] = side
        measures["object side, % of image"] = 100 * side / long_side
    return {
        name: {key: _rounded(float(np.percentile(values, at))) for key, at in _PERCENTILES.items()}
        for name, values in measures.items()
    }


def _rounded(number: float) -> float:
    """Round to a tenth, but keep three digits of a small number."""
    return round(number, 1) if abs(number) >= 1 else float(f"{number:.3g}")


def straddling_groups(dataset: Dataset) -> dict[str, dict[str, int]]:
    """The groups that have images in several splits, with how many in each."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in dataset.samples:
        if sample.group is not None and sample.split != EXCLUDED:
            groups[sample.group][str(sample.split)] += 1
    return {name: dict(splits) for name, splits in groups.items() if len(splits) > 1}


def audit_json(dataset: Dataset, thumbnails: ThumbnailIndex) -> dict[str, Any]:
    names = dataset.class_names

    def image(sample: Sample) -> dict[str, Any]:
        objects = zip(
            sample.labels.tolist(), sample.boxes.astype(float).round(2).tolist(), strict=True
        )
        return {
            "size": sample.size,
            "split": sample.split,
            "group": sample.group,
            **({} if sample.label is None else {"class": names[sample.label]}),
            **({} if sample.value is None else {"value": sample.value}),
            "objects": [{"class": names[label], "box": box} for label, box in objects],
            "mean_rgb": thumbnails.mean_rgb(sample),
        }

    return {
        "format": dataset.format,
        "task": dataset.task,
        "classes": names,
        "counts": counts(dataset),
        "sizes": sizes(dataset),
        "grouping": dataset.grouping,
        "duplicates": dataset.duplicates,
        "straddling_groups": straddling_groups(dataset),
        "warnings": dataset.warnings,
        "images": {sample.name: image(sample) for sample in dataset.samples},
    }


def audit_text(dataset: Dataset) -> str:
    """A few places of each note and leak, and then the summary. The JSON form lists them all."""
    lines, leaks = [], straddling_groups(dataset)
    places_of = {
        "Groups with images in several splits": [
            f"{name}: {', '.join(f'{count} {split}' for split, count in splits.items())}"
            for name, splits in leaks.items()
        ]
    }
    for what, places in (dataset.notes | places_of).items():
        more = [f"and {len(places) - _SHOWN} more"] if len(places) > _SHOWN else []
        if places:
            lines.append(
                spelled("\n  ".join([f"{what} ({len(places)}):", *places[:_SHOWN], *more]))
            )
    if any(len(places) > _SHOWN for places in (dataset.notes | places_of).values()):
        lines.append(by_caller("--json lists them all.", "`warnings` lists them all."))
    purpose = f", to {dataset.task}" if dataset.task else ""
    lines.append(f"\n{dataset.root}: {dataset.format}{purpose}\n")
    by_split = counts(dataset)
    unit = "objects" if labels_of(dataset).has_objects else "images"
    rows = [("images", *(entry["images"] for entry in by_split.values()))]
    for name in next(iter(by_split.values()))["classes"]:
        rows.append((f"{name} ({unit})", *(entry["classes"][name] for entry in by_split.values())))
    lines.append(_table(list(by_split), rows))
    rows = [(name, *entry.values()) for name, entry in sizes(dataset).items()]
    lines += [_table(list(_PERCENTILES), rows), f"Groups: {dataset.grouping}"]
    straddling = f"{len(leaks)} groups have images in several splits" if leaks else "none found"
    return "\n".join([*lines, f"Leaks: {straddling}"]).lstrip("\n")


def _table(titles: list[str], rows: list[tuple[Any, ...]]) -> str:
    cells = [(name, *(f"{value:.10g}" for value in values)) for name, *values in rows]
    return text_table(["", *titles], cells) + "\n"
