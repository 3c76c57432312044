"""Mean IoU and Dice, from the pixels of a whole split."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.samples import IGNORE, Sample
from lightning_plants.core.structures import Batch
from lightning_plants.core.tiles import Tile
from lightning_plants.datamodules.shapes import semantic_map
from lightning_plants.evaluation.metric import PerImageMetric
from lightning_plants.evaluation.scores import OF_PIXELS, Scores, score_counts, tallies


def pixel_confusion(gt_labels: Tensor, pred_labels: Tensor, num_classes: int) -> np.ndarray:
    """(M, 3) rows of a true class, a predicted one and their pixels, without the ignored ones."""
    cells = (gt_labels.int() * num_classes + pred_labels).flatten()
    table = cells.bincount(minlength=(IGNORE + 1) * num_classes).view(-1, num_classes)
    table = table[:num_classes].cpu()
    return torch.column_stack([table.nonzero(), table[table > 0]]).numpy()


def count_pixels(confusion: np.ndarray, num_classes: int) -> np.ndarray:
    """(3, K): each class's true positives, true pixels and predicted pixels."""
    gt_labels, pred_labels, pixels = confusion.T
    columns = (
        (gt_labels, pixels * (gt_labels == pred_labels)),
        (gt_labels, pixels),
        (pred_labels, pixels),
    )
    return np.stack([np.bincount(*column, num_classes) for column in columns]).astype(np.int64)


class PixelMetric(PerImageMetric[np.ndarray]):
    """Keeps each photo's `pixel_confusion`."""

    columns = ("class", "true_pixels", "predicted_pixels", "right_pixels")

    def image_results(self, outputs: list[Any], batch: Batch) -> list[np.ndarray]:
        assert batch.targets.semantic is not None
        results = []
        for sample, probs, gt_labels in zip(
            batch.samples, outputs, batch.targets.semantic, strict=True
        ):
            size = sample.size
            if self.at_full_size:
                pred_labels = self.preprocessing.restore_classes(probs, size)
                gt_labels = torch.from_numpy(semantic_map(sample, size))
            else:
                pred_labels, size = probs.max(0).indices, self.preprocessing.fitted(size)
            core = sample.tile.core_at(size) if sample.tile else ...
            results.append(pixel_confusion(gt_labels[core], pred_labels[core], len(probs)))
        return results

    def join_tiles(self, tiles: Sequence[Tile], results: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(results)

    def counts(self, results: Sequence[np.ndarray]) -> np.ndarray:
        """(3, N, K): each photo's `count_pixels`."""
        return np.stack([count_pixels(result, len(self.class_names)) for result in results], 1)

    def score(self, samples: Sequence[Sample], results: Sequence[np.ndarray]) -> Scores:
        return score_counts(self.counts(results).sum(1), OF_PIXELS, self.class_names)

    def stats(self, samples: Sequence[Sample], results: Sequence[np.ndarray]) -> dict[str, Any]:
        counts = self.counts(results)
        images, labels = np.nonzero(counts[1] + counts[2])
        return {"ratios": OF_PIXELS, "tallies": tallies(images, labels, *counts[:, images, labels])}

    def rows(self, sample: Sample, result: np.ndarray) -> Iterator[Sequence[object]]:
        counts = count_pixels(result, len(self.class_names)).T.tolist()
        for name, (tp, num_gt, num_pred) in zip(self.class_names, counts, strict=True):
            yield name, num_gt, num_pred, tp
