"""Object detection."""

import numpy as np

from lightning_plants.core.errors import require
from lightning_plants.datamodules.module import PlantData
from lightning_plants.models.model import Model
from lightning_plants.tasks.base import Task


class Detector(Task):
    """Finds and names objects with boxes and, if its head can, with masks."""

    kinds = ("detect", "segment")
    default_head = "yolo"

    def fit_to_data(self, model: Model, data: PlantData) -> None:
        for split in ("train", "val"):
            require(
                any(len(sample.labels) for sample in data.dataset.subset(split)),
                f"The {split} split of {data.dataset.root} has no labelled objects. Label "
                "more images, or split them another way: `lightning audit` shows the groups, and "
                "--data.group_by none ignores those in the names.",
            )
        if hasattr(model.head, "fit_to_boxes") and "head" not in self.carried:
            train = data.examples("train")
            boxes = np.concatenate([s.boxes * data.preprocessing.scale(s.size) for s in train])
            model.head.fit_to_boxes(boxes[:, 2:] - boxes[:, :2])
