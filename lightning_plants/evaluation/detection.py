"""Average precision of boxes and of masks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.evaluation.coco import IOU_50, IOU_75, evaluated
from lightning_plants.evaluation.scores import Scores

MIN_SCORE = 0.001  # detections are scored down to this


class Curves(NamedTuple):
    """Precision at 101 recalls, for the classes that have true objects."""

    labels: list[int]
    precision: np.ndarray  # (IoU, recall, class)
    scores: np.ndarray  # (recall, class): at which each recall is first reached, at IoU 0.5

    @classmethod
    def of(cls, evaluator: Any, band: int = 0) -> Curves:
        curves = evaluator.eval
        precision, scores = (np.asarray(curves[k])[..., band, 0] for k in ("precision", "scores"))
        present = np.flatnonzero(precision[0, 0] >= 0)
        return cls(present.tolist(), precision[..., present], scores[IOU_50][:, present])

    def means(self, class_names: Sequence[str], prefix: str = "") -> Scores:
        def named(precision: np.ndarray) -> dict[str, float]:
            parts = {"map": precision, "map50": precision[IOU_50], "map75": precision[IOU_75]}
            return {
                prefix + k: float(part.mean()) if part.size else 0.0 for k, part in parts.items()
            }

        by_class = {
            class_names[k]: named(self.precision[..., i]) for i, k in enumerate(self.labels)
        }
        return Scores(named(self.precision), by_class)


def score_detections(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    class_names: Sequence[str],
    by_mask: bool = False,
) -> Scores:
    """AP of detections, on the CPU and in the photos' pixels, against the samples' objects."""
    return Curves.of(evaluated(samples, detections, class_names, by_mask)).means(class_names)
