"""The base of every task's torchmetrics `Metric`: a result for each image, then their scores."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn
from torchmetrics import Metric

from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.core.system.distributed import gathered
from lightning_plants.core.tiles import Tile
from lightning_plants.evaluation.scores import Scores


@dataclass(eq=False)
class _Record[R]:
    index: int
    sample: Sample
    result: R


class PerImageMetric[R](Metric):
    """Keeps a result for each image, which intervals and reports need, and syncs them across ranks.

    Args:
        class_names: The model's.
        preprocessing: The model's, by which predictions are brought back to the photos' pixels.
        threshold: The score from which an object counts.
        calibrates: Whether the next `score` first fits `threshold` and `calibration`, as the
            validations of a training run do. The model itself is never changed.
        at_full_size: Whether pixels are scored at each photo's size, and not at the model's.
    """

    full_state_update = False
    is_differentiable = False
    columns: ClassVar[tuple[str, ...]] = ()  # of the predictions table, after the image's name
    min_score: ClassVar[float] = 0.0  # down to which the head is asked for objects
    records: list[_Record[R]]

    def __init__(
        self,
        class_names: Sequence[str],
        preprocessing: Preprocessing,
        threshold: float = 0.25,
        calibrates: bool = False,
        at_full_size: bool = True,
    ) -> None:
        super().__init__()
        self.class_names, self.preprocessing, self.threshold = class_names, preprocessing, threshold
        self.calibrates, self.at_full_size = calibrates, at_full_size
        self.calibration: dict[str, float] = {}
        self.add_state("records", [], dist_reduce_fx=None)

    @abstractmethod
    def image_results(self, outputs: list[Any], batch: Batch) -> list[R]:
        """What is kept of each image's prediction, on the CPU."""

    @abstractmethod
    def score(self, samples: Sequence[Sample], results: Sequence[R]) -> Scores:
        """The scores of some photos."""

    @abstractmethod
    def stats(self, samples: Sequence[Sample], results: Sequence[R]) -> dict[str, Any]:
        """The fields of the photos' `PerImageStats`, from which the intervals follow."""

    def rows(self, sample: Sample, result: R) -> Iterator[Sequence[object]]:
        """An image's lines in the predictions table."""
        yield ()

    def tables(self, samples: Sequence[Sample], results: Sequence[R]) -> dict[str, list[Any]]:
        """Further tables for the run's folder, by name."""
        return {}

    def join_tiles(self, tiles: Sequence[Tile], results: Sequence[R]) -> R:
        """A photo's result, from its tiles'."""
        raise NotImplementedError

    def run_model(self, model: Any, batch: Batch) -> tuple[list[Any], dict[str, Tensor]]:
        """A batch's predictions, as `update` takes them, and its losses."""
        return model.predict_with_losses(batch.images, batch.targets, self.min_score)

    def update(self, outputs: list[Any], batch: Batch | None) -> None:
        """Add a batch's predictions. A rank that has run out of images gives None."""
        if batch is not None:
            results = self.image_results(outputs, batch)
            self.records.extend(map(_Record, batch.indices, batch.samples, results))

    def compute(self) -> dict[str, float]:
        """The overall scores of the images so far, on all ranks."""
        return self.score(*self.by_photo()).overall

    def by_photo(self) -> tuple[list[Sample], list[R]]:
        """The photos so far in their split's order, and their results, with tiles joined."""
        records = sorted(self.records, key=lambda record: record.index)
        if not any(record.sample.tile for record in records):
            return [record.sample for record in records], [record.result for record in records]
        tiles_of: dict[str, list[Any]] = defaultdict(list)
        for record in records:
            tiles_of[record.sample.name].append(record)
        results = [
            self.join_tiles([part.sample.tile for part in parts], [part.result for part in parts])
            for parts in tiles_of.values()
        ]
        return [parts[0].sample.photo for parts in tiles_of.values()], results

    # The records are objects, not tensors. These two hooks are the ones that torchmetrics' own
    # MeanAveragePrecision overrides for its masks.

    def _sync_dist(self, dist_sync_fn: Any = None, process_group: Any = None) -> None:
        self.records = [record for of_rank in gathered(self.records) for record in of_rank]

    def _apply(self, fn: Callable[..., Any], exclude_state: Any = "") -> nn.Module:
        return super()._apply(fn, exclude_state="records")
