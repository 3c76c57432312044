"""A classifier's result for one photo."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from lightning_plants.core.tiles import Tile
from lightning_plants.inference.drawing import COLOURS, Legend
from lightning_plants.inference.results import PROB_TOLERANCE, Result, rounded_score

_RANKS = ("class", "score", "second", "second_score", "third", "third_score")


@dataclass(frozen=True)
class ClassPrediction(Result):
    """Every class for one image, the likeliest first."""

    scores: np.ndarray  # (K,) probabilities
    labels: np.ndarray  # (K,) places in the model's class names
    names: list[str]
    unknown: bool = False  # it is of none of the classes, and the ranking means little

    table: ClassVar = "classes.csv"

    @classmethod
    def assemble(cls, parts: dict[Tile, Any], model: Any, threshold: float, **fields: Any) -> Self:
        (probs,) = parts.values()
        scores, labels = (x.numpy() for x in probs.sort(descending=True))
        names = [model.class_names[label] for label in labels]
        return cls(scores, labels, names, bool(scores[0] < threshold), **fields)

    def as_unknown(self) -> Self:
        return replace(self, unknown=True)

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def score(self) -> float:
        return float(self.scores[0])

    def summary(self) -> list[tuple[str, float]]:
        return list(zip(self.names[:5], self.scores.tolist(), strict=False))

    def draw(self, picture: Image.Image) -> tuple[Image.Image, Legend]:
        likeliest = zip(self.summary(), (COLOURS[0], "white", "white"), strict=False)
        legend = [(f"{name} {score:.2f}", colour) for (name, score), colour in likeliest]
        if self.unknown:
            legend = [("unknown", COLOURS[1]), (f"nearest: {self.name}", "white")]
        return picture, legend

    @classmethod
    def image_columns(cls, class_names: Sequence[str]) -> list[str]:
        return [*_RANKS[: 2 * len(class_names)], "unknown"]

    def image_row(self, class_names: Sequence[str]) -> list[Any]:
        ranks = ((name, rounded_score(score)) for name, score in self.summary()[:3])
        return [*chain.from_iterable(ranks), self.unknown]

    def counted_names(self) -> Iterable[str]:
        return ["unknown" if self.unknown else self.name]

    @classmethod
    def difference(cls, pairs: Sequence[tuple[Any, Any]], threshold: float) -> str | None:
        gap = max(
            abs(a.scores[a.labels.argsort()] - b.scores[b.labels.argsort()]).max() for a, b in pairs
        )
        return None if gap <= PROB_TOLERANCE else f"a class's probability differs by {gap:.3f}"
