"""A counter's result for one photo."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.images import Size
from lightning_plants.core.points import centres_of
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.structures import Detections
from lightning_plants.core.tiles import Tile
from lightning_plants.datamodules.formats import writing
from lightning_plants.inference.drawing import Legend, colour_of, draw_points
from lightning_plants.inference.results import rounded_score
from lightning_plants.tasks.detect.result import Prediction


class PointPrediction(Prediction):
    """The objects in one image, best first. Its `boxes` are of one size, and mark the `points`."""

    object_columns = ("class", "score", "x", "y")

    @property
    def points(self) -> np.ndarray:
        """(N, 2): each object's x and y."""
        return centres_of(self.boxes)

    @classmethod
    def restore(cls, output: Any, tile: Tile, preprocessing: Preprocessing) -> Detections:
        return preprocessing.restore_points(output, tile.size)

    def _cut_at(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        return boxes

    def draw(self, picture: Image.Image) -> tuple[Image.Image, Legend]:
        draw_points(picture, self.size, self.points, list(map(colour_of, self.labels.tolist())))
        return picture, self.legend()

    def object_rows(self) -> Iterator[list[Any]]:
        for name, score, xy in zip(
            self.names, self.scores, writing.rounded(self.points), strict=True
        ):
            yield [name, rounded_score(score), *xy]
