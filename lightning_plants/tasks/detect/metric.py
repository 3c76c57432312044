"""Average precision and count errors, of boxes and of masks."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from lightning_plants.core.ops import seams
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch, Detections
from lightning_plants.core.tiles import Tile
from lightning_plants.evaluation.coco import evaluated
from lightning_plants.evaluation.counting import Counts, fit_threshold
from lightning_plants.evaluation.detection import MIN_SCORE, Curves
from lightning_plants.evaluation.matches import Matches
from lightning_plants.evaluation.metric import PerImageMetric
from lightning_plants.evaluation.scores import OF_FINDS, Scores, score_counts, summed


class BoxMetric(PerImageMetric[Detections]):
    """Keeps each photo's detections, in its own pixels."""

    columns: ClassVar[tuple[str, ...]] = ("class", "score", "x1", "y1", "x2", "y2")
    min_score = MIN_SCORE
    matches: Matches  # of all detections, once `stats` has been called

    def image_results(self, outputs: list[Any], batch: Batch) -> list[Detections]:
        return list(map(self.preprocessing.restore, outputs, (s.size for s in batch.samples)))

    def join_tiles(self, tiles: Sequence[Tile], results: Sequence[Detections]) -> Detections:
        return seams.joined(tiles, results)

    def score(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Scores:
        names = self.class_names
        curves = Curves.of(evaluated(samples, results, names))
        if self.calibrates:
            fitted = fit_threshold(curves.labels, curves.scores, samples, results)
            self.threshold = fitted or self.threshold
        kept = [detections[detections.scores >= self.threshold] for detections in results]
        rows = Matches.of(samples, kept, names).tallies(samples, self.threshold)
        ratios = score_counts(summed(rows, rows[:, 1], len(names)), OF_FINDS, names)
        return curves.means(names) | ratios | self.counts(samples, kept).errors(names)

    def counts(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Counts:
        """Each photo's true and predicted objects, at the threshold."""
        return Counts.of(samples, results, len(self.class_names), self.threshold)

    def stats(self, samples: Sequence[Sample], results: Sequence[Detections]) -> dict[str, Any]:
        self.matches = Matches.of(samples, results, self.class_names)
        return {
            "values": {"count_mae": abs(self.counts(samples, results).excess)},
            "ratios": OF_FINDS,
            "tallies": self.matches.tallies(samples, self.threshold),
            "ranked": {"": self.matches.ranked()},
        }

    def rows(self, sample: Sample, result: Detections) -> Iterator[Sequence[object]]:
        """The objects that reach the threshold; one empty line if there is none."""
        kept = result[result.scores >= self.threshold]
        for box, score, label in zip(
            kept.boxes.tolist(), kept.scores.tolist(), kept.labels.tolist(), strict=True
        ):
            yield self.class_names[label], round(score, 5), *(round(x, 2) for x in box)
        if not len(kept):
            yield [""] * len(self.columns)


class MaskMetric(BoxMetric):
    """Adds the AP of the masks."""

    def score(self, samples: Sequence[Sample], results: Sequence[Detections]) -> Scores:
        names = self.class_names
        masks = Curves.of(evaluated(samples, results, names, by_mask=True)).means(names, "mask_")
        return super().score(samples, results) | masks

    def stats(self, samples: Sequence[Sample], results: Sequence[Detections]) -> dict[str, Any]:
        fields = super().stats(samples, results)
        masks = Matches.of(samples, results, self.class_names, by_mask=True)
        fields["ranked"]["mask_"] = masks.ranked()
        return fields
