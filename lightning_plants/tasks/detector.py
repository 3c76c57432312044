"""Object detection."""

import numpy as np

from lightning_plants.core.errors import require
from lightning_plants.core.structures import Batch
from lightning_plants.datamodules.module import PlantData
from lightning_plants.evaluation.scoring import DetectionScorer
from lightning_plants.models import Model
from lightning_plants.tasks.base import Task


class Detector(Task):
    """Finds and names objects with boxes."""

    kind = "detect"
    monitor = "map"
    headline = ("map", "map50", "untouched_map", "untouched_map50")

    def fit_to_data(self, model: Model, data: PlantData) -> None:
        require(
            bool(data.dataset.subset("train")),
            f"{data.dataset.root} has no training images: its folders and files are named for "
            "validation or test, or hold the same pictures. `lightning audit` shows the split.",
        )
        for split in ("train", "val"):
            require(
                any(len(sample.labels) for sample in data.dataset.subset(split)),
                f"The {split} split of {data.dataset.root} has no labelled objects. Label "
                "more images, or split them another way: `lightning audit` shows the groups, and "
                "--data.group_by none ignores those in the names.",
            )
        if hasattr(model.head, "fit_to_boxes"):
            train = data.dataset.subset("train")
            boxes = np.concatenate([s.boxes * data.preprocessing.scale(s.size) for s in train])
            model.head.fit_to_boxes(boxes[:, 2:] - boxes[:, :2])

    def on_validation_epoch_start(self) -> None:
        self._scorer = DetectionScorer(self.average, self.trainer.val_dataloaders.samples)  # type: ignore[union-attr]

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._scorer.add(batch)

    def on_validation_epoch_end(self) -> None:
        scores = self._scorer.scores()
        self.average.threshold = scores.best_threshold or self.average.threshold
        self.record_validation(self._scorer.overall(scores))
