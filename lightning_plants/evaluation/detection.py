"""Average precision and count errors of boxes and of masks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from lightning_plants.core.ops import seams
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch, Detections
from lightning_plants.core.tiles import Tile
from lightning_plants.evaluation.coco import IOU_50, IOU_75, evaluated
from lightning_plants.evaluation.counting import Counts, fit_threshold
from lightning_plants.evaluation.matches import Matches
from lightning_plants.evaluation.scorer import Scorer
from lightning_plants.evaluation.scores import OF_FINDS, Scores, score_counts, summed

MIN_SCORE = 0.001  # detections are scored down to this


class Curves(NamedTuple):
    """Precision at 101 recalls, for the classes that have true objects."""

    labels: list[int]
    precision: np.ndarray  # (IoU, recall, class)
    scores: np.ndarray  # (recall, class): at which each recall is first reached, at IoU 0.5

    @classmethod
    def of(cls, evaluator: Any, band: int = 0) -> "Curves":
        curves = evaluator.eval
        precision, scores = (np.asarray(curves[k])[..., band, 0] for k in ("precision", "scores"))
        present = np.flatnonzero(precision[0, 0] >= 0)
        return cls(present.tolist(), precision[..., present], scores[IOU_50][:, present])

    def means(self, class_names: Sequence[str], prefix: str = "") -> Scores:
        def named(own: np.ndarray) -> dict[str, float]:
            parts = {"map": own, "map50": own[IOU_50], "map75": own[IOU_75]}
            return {
                prefix + k: float(part.mean()) if part.size else 0.0 for k, part in parts.items()
            }

        by_class = {
            class_names[k]: named(self.precision[..., i]) for i, k in enumerate(self.labels)
        }
        return Scores(named(self.precision), by_class)


def score_detections(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    class_names: Sequence[str],
    by_mask: bool = False,
) -> Scores:
    """AP of detections, on the CPU and in the photos' pixels, against the samples' objects."""
    return Curves.of(evaluated(samples, found, class_names, by_mask)).means(class_names)


class DetectionScorer(Scorer[Detections]):
    monitor = "map"
    choosable: ClassVar[tuple[str, ...]] = ("map", "map50", "map75", "count_mae", *OF_FINDS)
    headline: ClassVar[tuple[str, ...]] = ("map", "map50", "untouched_map", "untouched_map50")
    method = (
        "AP is COCO's average precision, in each photo's own pixels and with no cap on objects. "
        "Precision, recall and F1 are macro averages at IoU 0.5; they and the counts use the "
        "score threshold."
    )
    columns = ("class", "score", "x1", "y1", "x2", "y2")
    _fitted: float | None = None  # the threshold, on the whole split

    def judge(
        self, batch: Batch, samples: Sequence[Sample]
    ) -> tuple[dict[str, Tensor], list[Detections]]:
        found, losses = self.model.predict_with_losses(batch.images, batch.targets, MIN_SCORE)
        restored = map(self.model.preprocessing.restore, found, (s.size for s in samples))
        return losses, list(restored)

    def joined(self, tiles: Sequence[Tile], results: Sequence[Detections]) -> Detections:
        return seams.joined(tiles, results)

    def score(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Scores:
        """An epoch's validation fits the threshold. A final one uses the model's."""
        names = self.model.class_names
        curves = Curves.of(evaluated(samples, results, names))
        if self._fitted is None and not self.final:
            self._fitted = fit_threshold(curves.labels, curves.scores, samples, results)
        threshold = self._fitted or self.model.threshold
        kept = [one[one.scores >= threshold] for one in results]
        rows = Matches.of(samples, kept, names).tallies(samples, threshold)
        scores = curves.means(names) | score_counts(
            summed(rows, rows[:, 1], len(names)), OF_FINDS, names
        )
        counts = Counts.of(samples, kept, len(names), threshold)
        return replace(scores | counts.errors(names), best_threshold=self._fitted)

    @cached_property
    def matches(self) -> Matches:
        return Matches.of(self.samples, self.results, self.model.class_names)

    @cached_property
    def counts(self) -> Counts:
        classes = len(self.model.class_names)
        return Counts.of(self.samples, self.results, classes, self.model.threshold)

    def contributions(self) -> dict[str, Any]:
        return {
            "values": {"count_mae": abs(self.counts.excess)},
            "ratios": OF_FINDS,
            "tallies": self.matches.tallies(self.samples, self.model.threshold),
            "ranked": {"": self.matches.ranked()},
        }

    def rows(self, sample: Sample, result: Detections) -> Iterator[Sequence[object]]:
        """The objects that reach the model's threshold; one empty line if there is none."""
        kept = result[result.scores >= self.model.threshold]
        for box, score, label in zip(
            kept.boxes.tolist(), kept.scores.tolist(), kept.labels.tolist(), strict=True
        ):
            yield self.model.class_names[label], round(score, 5), *(round(x, 2) for x in box)
        if not len(kept):
            yield [""] * len(self.columns)


class InstanceScorer(DetectionScorer):
    monitor = "mask_map"
    choosable = (*DetectionScorer.choosable, "mask_map", "mask_map50", "mask_map75")
    headline = ("map", "map50", "mask_map", "mask_map50", "untouched_mask_map")

    def score(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Scores:
        names = self.model.class_names
        masks = Curves.of(evaluated(samples, results, names, by_mask=True)).means(names, "mask_")
        return super().score(samples, results) | masks

    def contributions(self) -> dict[str, Any]:
        parts = super().contributions()
        masks = Matches.of(self.samples, self.results, self.model.class_names, by_mask=True)
        parts["ranked"]["mask_"] = masks.ranked()
        return parts
