"""The LightningModule that names the class of every pixel."""

from lightning_plants.tasks.semantic import Semantic
from lightning_plants.training.module import PlantModule


class Segmenter(PlantModule):
    """Names the class of every pixel."""

    task_class = Semantic
    default_head = "unet"
