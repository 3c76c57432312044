"""Whether an exported model gives what its original does, from photo to result."""

from collections.abc import Sequence
from typing import Any

from lightning_plants.inference.predictor import Predictor


def difference(original: Predictor, exported: Predictor, photos: Sequence[Any]) -> str | None:
    """What differs, if anything. The export gets the photos three at a time."""
    task, threshold = original.model.task, original.threshold / 4
    expected = original.predict(photos, threshold)
    if task.labels.has_objects and not any(map(len, expected)):
        expected = original.predict(photos, threshold := 1e-4)
    pairs = list(zip(expected, exported.predict(photos, threshold, batch_size=3), strict=True))
    return task.result_class().difference(pairs, threshold)
