"""A regressor's result for one photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from PIL import Image

from lightning_plants.core.tiles import Tile
from lightning_plants.inference.drawing import COLOURS, Legend
from lightning_plants.inference.results import Result
from lightning_plants.tasks.regress.interval import interval_of


@dataclass(frozen=True)
class ValuePrediction(Result):
    """The number for one image."""

    name: str  # the title of the column that the model was trained on
    value: float
    interval: tuple[float, float] | None  # holds the truth for 90% of photos like validation's

    table: ClassVar = "values.csv"
    summary_unit: ClassVar = "value"

    @classmethod
    def assemble(cls, parts: dict[Tile, Any], model: Any, threshold: float, **fields: Any) -> Self:
        ((value,),) = (part.tolist() for part in parts.values())
        return cls(model.class_names[0], value, interval_of(value, model.calibration), **fields)

    def draw(self, picture: Image.Image) -> tuple[Image.Image, Legend]:
        bounds = " ({:.3g} to {:.3g})".format(*self.interval) if self.interval else ""
        return picture, [(f"{self.name}: {self.value:.4g}{bounds}", COLOURS[0])]

    @classmethod
    def image_columns(cls, class_names: Sequence[str]) -> list[str]:
        return ["value", "low", "high"]

    def image_row(self, class_names: Sequence[str]) -> list[Any]:
        numbers = self.value, *(self.interval or (None, None))
        return [None if number is None else float(f"{number:.6g}") for number in numbers]

    def summary(self) -> list[tuple[str, float]]:
        return [(self.name, self.value)]

    @classmethod
    def difference(cls, pairs: Sequence[tuple[Any, Any]], threshold: float) -> str | None:
        gap = max(abs(original.value - exported.value) for original, exported in pairs)
        scale = max(max(map(abs, (first.value, *(first.interval or ())))) for first, _ in pairs)
        return None if gap <= 2e-3 * scale + 1e-6 else f"a value differs by {gap:.3g}"
