"""The LightningModule that finds objects."""

from lightning_plants.tasks.detect import Detect
from lightning_plants.training.module import PlantModule


class Detector(PlantModule):
    """Finds and names objects with boxes and, if its head can, with masks."""

    task_class = Detect
    default_head = "yolo"
