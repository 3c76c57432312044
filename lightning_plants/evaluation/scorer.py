"""What scoring a split comes to for any task: a result for each image, then scores of them all."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from lightning_plants.core.distributed import gathered
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.core.tiles import Tile
from lightning_plants.datamodules.loader import BatchLoader

R = TypeVar("R")


class LossMeter:
    """Means of named losses. They stay on the device until they are asked for."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._sums: Tensor | float = 0.0
        self.images = 0

    def add(self, losses: dict[str, Tensor], images: int) -> None:
        if losses:  # an exported model has none
            self._names = list(losses)
            self._sums = self._sums + torch.stack(list(losses.values())).detach() * images
            self.images += images

    def means(self) -> dict[str, float]:
        """`loss` and, where it has several parts, `loss_<name>` for each."""
        parts = {f"loss_{name}": value for name, value in self._own_means().items()}
        if not parts:
            return {}
        return {"loss": sum(parts.values()), **(parts if len(parts) > 1 else {})}

    def of_all_ranks(self) -> "LossMeter":
        """Every rank must call it."""
        joined = LossMeter()
        for means, images in gathered((self._own_means(), self.images)):
            if images:
                joined.add({name: torch.tensor(mean) for name, mean in means.items()}, images)
        return joined

    def _own_means(self) -> dict[str, float]:
        values = (self._sums / self.images).tolist() if isinstance(self._sums, Tensor) else []
        return dict(zip(self._names, values, strict=True))


@dataclass(frozen=True)
class Scores:
    """A class with no true example has no scores, and is left out of the means."""

    overall: dict[str, float]
    per_class: dict[str, dict[str, float]] = field(default_factory=dict)
    best_threshold: float | None = None  # for objects: the score from which they count

    def __or__(self, other: "Scores") -> "Scores":
        per_class = {
            name: own | other.per_class.get(name, {}) for name, own in self.per_class.items()
        }
        return Scores(self.overall | other.overall, per_class, self.best_threshold)


class Scorer(ABC, Generic[R]):
    """Takes a loader's batches in order. After `finish`, it holds those of all ranks.

    A `final` one scores a saved model, and may take more care than an epoch can afford.
    """

    monitor: ClassVar[str]  # the score that chooses the saved epoch, by default
    choosable: ClassVar[tuple[str, ...]] = ()  # the others that can
    headline: ClassVar[tuple[str, ...]]  # those that each epoch's line shows
    method: ClassVar[str]  # how the scores are made, for the report
    columns: ClassVar[tuple[str, ...]]  # of the predictions table, after the image's name

    def __init__(self, model: Any, loader: BatchLoader, final: bool = False) -> None:
        self.model, self.losses, self.final = model, LossMeter(), final
        self._all, self._places = loader.samples, loader.places()
        self.samples: list[Sample] = []
        self.results: list[R] = []

    @abstractmethod
    def judge(self, batch: Batch, samples: Sequence[Sample]) -> tuple[dict[str, Tensor], list[R]]:
        """A batch's losses, and each image's result, on the CPU."""

    @abstractmethod
    def score(self, samples: Sequence[Sample], results: Sequence[R]) -> Scores: ...

    @abstractmethod
    def rows(self, sample: Sample, result: R) -> Iterator[Sequence[object]]:
        """An image's lines in the predictions table."""

    def add(self, batch: Batch | None) -> None:
        if batch is not None:
            places = self._places[len(self.results) :][: len(batch.images)]
            losses, results = self.judge(batch, [self._all[place] for place in places])
            self.losses.add(losses, len(results))
            self.results += results

    def finish(self) -> None:
        """Every rank must call it."""
        own = list(zip(self._places.tolist(), self.results, strict=False))
        joined = sorted((pair for part in gathered(own) for pair in part), key=lambda pair: pair[0])
        self.samples = [self._all[place] for place, _ in joined]
        self.results = [result for _, result in joined]
        if self.model.preprocessing.tile:
            self._join_tiles()
        self.losses = self.losses.of_all_ranks()
        self.scores = self.score(self.samples, self.results)

    def joined(self, tiles: Sequence[Tile], results: Sequence[R]) -> R:
        """A photo's result, from its tiles'."""
        raise NotImplementedError

    def _join_tiles(self) -> None:
        parts: dict[Any, list[tuple[Any, R]]] = defaultdict(list)
        for sample, result in zip(self.samples, self.results, strict=True):
            parts[sample.photo].append((sample.tile, result))
        self.samples = list(parts)
        self.results = [self.joined(*zip(*own, strict=True)) for own in parts.values()]

    def overall(self) -> dict[str, float]:
        """Scores and losses; where images are related to training ones, also without those."""
        metrics = {**self.scores.overall, **self.losses.means()}
        kept = [i for i, sample in enumerate(self.samples) if not sample.related_to_train]
        if len(kept) < len(self.samples):
            samples, results = [self.samples[i] for i in kept], [self.results[i] for i in kept]
            metrics["untouched_images"] = len(kept)
            if has_truth(samples, self.model.task):
                untouched = self.score(samples, results).overall
                metrics |= {f"untouched_{name}": value for name, value in untouched.items()}
        return metrics

    def metrics(self) -> dict[str, float]:
        """One split's entry in `metrics.json`."""
        by_class = {
            f"{metric}/{name}": value
            for name, own in self.scores.per_class.items()
            for metric, value in own.items()
        }
        return self.overall() | by_class


def has_truth(samples: Sequence[Sample], task: str) -> bool:
    """Whether there is anything to score these images against."""
    return any(task in ("pretrain", "semantic") or sample.classes for sample in samples)
