"""A record of a data set's images and labels, by which a resumed job sees that they changed."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import Dataset, Sample, not_excluded


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.astype(np.float32).tobytes()
    return list(map(_plain, value)) if isinstance(value, list) else value


def with_labels(sample: Sample, image: object) -> int:
    """A checksum of a sample's labels, and of what stands for its image."""
    labels = sample.label, sample.labels, sample.boxes, sample.shapes, sample.crowds, sample.region
    # Stored runs hold checksums of this text, which the mask's later fields must not change.
    mask = ascii(sample.mask).replace(", is_blurred=False)", ")")
    parts = ascii(image), mask, *(ascii(_plain(part)) for part in labels)
    checksum = zlib.crc32(f"[{', '.join(parts)}]".encode())
    if sample.mask:
        checksum = zlib.crc32((sample.root / sample.mask.name).read_bytes(), checksum)
    return checksum


def _checksum(sample: Sample) -> str:
    return f"{sample.digest}-{with_labels(sample, sample.value):08x}"


def released_checksum(sample: Sample) -> int:
    """The checksum that runs of release 0.2 hold, which knew an image by its file's size."""
    checksum = with_labels(sample, sample.stamp[0])
    if sample.name.lower().endswith((".bmp", ".tif", ".tiff")) and not sample.embedded_in:
        with sample.path.open("rb") as file:  # whose size does not change with its pixels
            file.seek(sample.stamp[0] // 2)
            checksum = zlib.crc32(file.read(1 << 16), checksum)
    return checksum


def data_record(dataset: Dataset) -> dict[str, Any]:
    """The classes, and a checksum of each checked image with its labels."""
    images = {sample.name: _checksum(sample) for sample in not_excluded(dataset.samples)}
    return {"classes": dataset.class_names, "images": images}


def changes_since(record: Mapping[str, Any], dataset: Dataset) -> str:
    """How a data set differs from its `data_record`; empty if it does not."""
    if record["classes"] != dataset.class_names:
        return f"the classes were {comma_list(record['classes'])}"
    is_released = any(isinstance(checksum, int) for checksum in record["images"].values())
    checksum = released_checksum if is_released else _checksum
    images = {sample.name: checksum(sample) for sample in not_excluded(dataset.samples)}
    return describe_change(record["images"], images, "changed, or labelled otherwise")


def describe_change(before: Mapping[str, Any], now: Mapping[str, Any], otherwise: str) -> str:
    """Which images are gone, are new, or are `otherwise`; empty if none."""
    changes = {
        "gone": before.keys() - now.keys(),
        "new": now.keys() - before.keys(),
        otherwise: {name for name in before.keys() & now.keys() if before[name] != now[name]},
    }
    return "; ".join(
        f"{k}: {comma_list(sorted(names), 3)}" for k, names in changes.items() if names
    )
