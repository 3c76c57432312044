"""What scoring a split comes to for any task: a result for each image, then scores of them all."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from torch import Tensor

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.core.system.distributed import gathered
from lightning_plants.core.tiles import Tile
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.evaluation.intervals import Interval, intervals
from lightning_plants.evaluation.scores import Scores
from lightning_plants.evaluation.stats import PerImageStats

R = TypeVar("R")


class LossMeter:
    """Means of named losses. They stay on the device until they are asked for."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._sums: Tensor | None = None
        self.images = 0

    def add(self, losses: dict[str, Tensor], images: int) -> None:
        if losses:  # an exported model has none
            self._names = list(losses)
            sums = torch.stack(list(losses.values())).detach() * images
            self._sums = sums if self._sums is None else sums + self._sums.to(sums.device)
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
        for state in gathered(self.state()):
            joined.add_means(*state)
        return joined

    def state(self) -> tuple[dict[str, float], int]:
        return self._own_means(), self.images

    def add_means(self, means: dict[str, float], images: int) -> None:
        self.add({name: torch.tensor(mean) for name, mean in means.items()}, images)

    def _own_means(self) -> dict[str, float]:
        values = [] if self._sums is None else (self._sums / self.images).tolist()
        return dict(zip(self._names, values, strict=True))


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
        self._loader, self._all, self._places = loader, loader.samples, loader.places()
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

    @abstractmethod
    def contributions(self) -> dict[str, Any]:
        """The `values`, `ratios`, `tallies` and `ranked` of the split's `PerImageStats`."""

    def add(self, batch: Batch | None) -> None:
        if batch is not None:
            places = self._places[len(self.results) :][: len(batch.images)]
            losses, results = self.judge(batch, [self._all[place] for place in places])
            self.losses.add(losses, len(results))
            self.results += results

    @torch.no_grad()
    def run(self) -> Self:
        """Take all the loader's batches, and finish."""
        for batch in self._loader:
            self.add(batch)
        self.finish()
        return self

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
        return metrics | {f"untouched_{name}": value for name, value in self._untouched.items()}

    @cached_property
    def _untouched(self) -> dict[str, float]:
        kept = [i for i, sample in enumerate(self.samples) if not sample.related_to_train]
        if len(kept) == len(self.samples):
            return {}
        samples, results = [self.samples[i] for i in kept], [self.results[i] for i in kept]
        scores = self.score(samples, results).overall if has_truth(samples, self.model.task) else {}
        return {"images": len(kept), **scores}

    @cached_property
    def evidence(self) -> PerImageStats:
        return PerImageStats.of(self.samples, self.model.class_names, **self.contributions())

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """Of the overall scores, named alike."""
        found, untouched = (
            intervals([self.evidence]),
            [not s.related_to_train for s in self.samples],
        )
        if not all(untouched):
            found |= {f"untouched_{k}": v for k, v in intervals([self.evidence], untouched).items()}
        return found

    @property
    def groups(self) -> int:
        return len(set(self.evidence.groups))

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
