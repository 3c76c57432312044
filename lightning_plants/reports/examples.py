"""What each task's part of the report shows. Each goes to the template of the task's name."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.reports.pictures import image_url, photo_url

Scorers = Mapping[str, Any]  # by split

_MATRIX_CLASSES = 40  # more do not fit a page


def _evenly(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(most, count)).round().astype(int).tolist()


def _detections(scorers: Scorers) -> dict[str, Any]:
    scorer = scorers["val"]
    threshold = scorer.model.threshold

    def example(sample: Sample, found: Detections) -> dict[str, Any]:
        found = found[found.scores >= threshold]
        truth = sample.boxes.tolist(), sample.labels.tolist(), [None] * len(sample.labels)
        predicted = found.boxes.tolist(), found.labels.tolist(), found.scores.tolist()
        return {
            "name": sample.name,
            "size": sample.size,
            "picture": photo_url(sample, 640),
            "sides": {
                "Truth": list(zip(*truth, strict=True)),
                "Predicted": list(zip(*predicted, strict=True)),
            },
        }

    shown = _evenly(len(scorer.samples), 8)
    return {
        "threshold": threshold,
        "examples": [example(scorer.samples[i], scorer.results[i]) for i in shown],
    }


def _classes(scorers: Scorers) -> dict[str, Any]:
    split = "test" if "test" in scorers else "val"
    scorer = scorers[split]
    pairs = list(zip(scorer.samples, scorer.results, strict=True))
    wrong = [pair for pair in pairs if pair[0].label != pair[1].labels[0]]
    right = [pair for pair in pairs if pair[0].label == pair[1].labels[0]]
    wrong.sort(key=lambda pair: -pair[1].scores[0])
    shown = wrong[:12]
    shown += [right[i] for i in _evenly(len(right), 18 - len(shown))]
    fits = len(scorer.model.class_names) <= _MATRIX_CLASSES
    return {
        "split": split,
        "matrix": scorer.confusion().tolist() if fits else None,
        "confused": Counter((s.label, r.labels[0]) for s, r in wrong).most_common(20),
        "examples": [(sample, ranking, photo_url(sample, 256)) for sample, ranking in shown],
    }


def _reconstructions(scorers: Scorers) -> dict[str, Any]:
    return {"panel": image_url(scorers["val"].panel, "png")}


EXAMPLES: dict[str, Callable[[Scorers], dict[str, Any]]] = {
    "detect": _detections,
    "classify": _classes,
    "pretrain": _reconstructions,
}
