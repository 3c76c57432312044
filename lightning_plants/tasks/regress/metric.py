"""MAE, RMSE and R² of a number for each photo."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Batch
from lightning_plants.evaluation.metric import PerImageMetric
from lightning_plants.evaluation.scores import Scores, agreement_scores, error_moments
from lightning_plants.tasks.regress import values_of
from lightning_plants.tasks.regress.interval import fit_interval


class ValueMetric(PerImageMetric[float]):
    """Keeps each photo's predicted number."""

    columns = ("truth", "predicted")

    def image_results(self, outputs: list[Any], batch: Batch) -> list[float]:
        return torch.cat(outputs).tolist()

    def score(self, samples: Sequence[Sample], results: Sequence[float]) -> Scores:
        pairs = self.stats(samples, results)["pairs"]
        if self.calibrates:
            self.calibration = fit_interval(*pairs.T)
        scores = agreement_scores(error_moments(pairs).mean(1))
        return Scores({name: float(x) for name, x in scores.items() if np.isfinite(x)})

    def stats(self, samples: Sequence[Sample], results: Sequence[float]) -> dict[str, Any]:
        return {"pairs": np.column_stack([values_of(samples), results])}

    def rows(self, sample: Sample, result: float) -> Iterator[Sequence[object]]:
        yield sample.value, float(f"{result:.6g}")
