"""The LightningModule that predicts a number for each photo."""

from lightning_plants.tasks.regress import Regress
from lightning_plants.training.module import PlantModule


class Regressor(PlantModule):
    """Predicts a number for each photo."""

    task_class = Regress
    default_head = "value"
