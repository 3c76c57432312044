"""A number for each image that changes with it or its labels, but not when the folder is copied."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import Sample

_FIXED_SIZE = (".bmp", ".tif", ".tiff")  # any other photo's file size changes with its pixels
_PIECE = 1 << 16


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.astype(np.float32).tobytes()
    return list(map(_plain, value)) if isinstance(value, list) else value


def _mark(sample: Sample) -> int:
    labels = sample.label, sample.labels, sample.boxes, sample.shapes, sample.crowds, sample.region
    mark = zlib.crc32(ascii([sample.stamp[0], sample.mask, *map(_plain, labels)]).encode())
    if sample.mask:
        mark = zlib.crc32((sample.root / sample.mask.name).read_bytes(), mark)
    if sample.name.lower().endswith(_FIXED_SIZE) and not sample.embedded_in:
        with sample.path.open("rb") as file:
            file.seek(sample.stamp[0] // 2)
            mark = zlib.crc32(file.read(_PIECE), mark)
    return mark


def marks_of(samples: Iterable[Sample]) -> dict[str, int]:
    return {sample.name: _mark(sample) for sample in samples}


def describe_change(before: Mapping[str, Any], now: Mapping[str, Any], otherwise: str) -> str:
    """Which images are gone, are new, or are `otherwise`; empty if none."""
    changes = {
        "gone": before.keys() - now.keys(),
        "new": now.keys() - before.keys(),
        otherwise: {name for name in before.keys() & now.keys() if before[name] != now[name]},
    }
    return "; ".join(
        f"{what}: {comma_list(sorted(own), 3)}" for what, own in changes.items() if own
    )
