"""Mean IoU and Dice, from the pixels of a whole split."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.samples import IGNORE, Sample
from lightning_plants.core.structures import Batch
from lightning_plants.core.system.distributed import gathered
from lightning_plants.core.tiles import Tile
from lightning_plants.datamodules.shapes import semantic_map
from lightning_plants.evaluation.scorer import Scorer
from lightning_plants.evaluation.scores import OF_PIXELS, Scores, score_counts, tallies


def pixel_confusion(truth: Tensor, predicted: Tensor, num_classes: int) -> np.ndarray:
    """(K, K) pixels by true and predicted class, without the ignored ones."""
    pairs = (truth.int() * num_classes + predicted).flatten()
    table = pairs.bincount(minlength=(IGNORE + 1) * num_classes).view(-1, num_classes)[:num_classes]
    return table.cpu().numpy()


def count_pixels(table: np.ndarray) -> np.ndarray:
    """(3, K): each class's rightly found, true and predicted pixels."""
    return np.stack([table.diagonal(), table.sum(1), table.sum(0)])


class SemanticScorer(Scorer[np.ndarray]):
    """An epoch's validation counts the pixels of the model's input; a final one, the photo's."""

    monitor = "miou"
    choosable = ("miou", "dice")
    headline = ("miou", "dice", "untouched_miou")
    method = "IoU and Dice count each photo's own pixels, and their means include the background."
    columns = ("class", "true_pixels", "predicted_pixels", "right_pixels")
    confusion: Any = 0  # (K, K), of the whole split

    def judge(
        self, batch: Batch, samples: Sequence[Sample]
    ) -> tuple[dict[str, Tensor], list[np.ndarray]]:
        found, losses = self.model.predict_with_losses(batch.images, batch.targets, 0.0)
        assert batch.targets.semantic is not None
        counts = []
        for sample, probs, truth in zip(samples, found, batch.targets.semantic, strict=True):
            size = sample.size
            if self.final:
                predicted = self.model.preprocessing.restore_classes(probs, size)
                truth = torch.from_numpy(semantic_map(sample, size))
            else:
                predicted, size = probs.max(0).indices, self.model.preprocessing.fitted(size)
            core = sample.tile.core_at(size) if sample.tile else ...
            table = pixel_confusion(truth[core], predicted[core], len(probs))
            self.confusion = self.confusion + table
            counts.append(count_pixels(table))
        return losses, counts

    def finish(self) -> None:
        self.confusion = sum(gathered(self.confusion))
        super().finish()

    def joined(self, tiles: Sequence[Tile], results: Sequence[np.ndarray]) -> np.ndarray:
        return np.sum(results, 0)

    def score(self, samples: Sequence[Sample], results: Sequence[np.ndarray]) -> Scores:
        return score_counts(np.sum(results, 0), OF_PIXELS, self.model.class_names)

    def contributions(self) -> dict[str, Any]:
        right, true, said = np.stack(self.results, 1)
        images, labels = places = np.nonzero(true + said)
        rows = tallies(images, labels, right=right[places], true=true[places], said=said[places])
        return {"values": {}, "ratios": OF_PIXELS, "tallies": rows}

    def rows(self, sample: Sample, result: np.ndarray) -> Iterator[Sequence[object]]:
        for name, (right, true, said) in zip(
            self.model.class_names, result.T.tolist(), strict=True
        ):
            yield name, true, said, right
