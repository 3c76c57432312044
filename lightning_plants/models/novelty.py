"""The rule by which a classifier marks a photo `unknown`: it is far from every training photo."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

_ACCEPTED = 0.98  # the share of photos like validation's that the limit lets pass
_ENOUGH = 20  # validation photos; with fewer, the training photos' own distances count too
_MOST_NUMBERS = 400_000  # in the references, so that a small model stays small


def reference_count(width: int, classes: int) -> int:
    """How many training photos' features a rule keeps."""
    return max(_MOST_NUMBERS // width, 2 * classes)


@dataclass(frozen=True)
class Novelty:
    """Call it with (B, C) pooled features, for whether each photo is unknown."""

    references: Tensor  # (R, C) float16: the training photos' features, of length 1
    limit: float  # of the cosine distance to the nearest

    @classmethod
    def fitted(cls, train: Tensor, val: Tensor) -> Self:
        """Fit the limit on validation, as a conformal quantile of its distances."""
        references = F.normalize(train.float().cpu()).half()
        distances = _distances(val.cpu(), references)
        if len(val) < _ENOUGH and len(train) > 1:
            similarities = (references.float() @ references.float().T).fill_diagonal_(-1)
            distances = torch.cat([distances, 1 - similarities.amax(1)])
        rank = min(len(distances), math.ceil((len(distances) + 1) * _ACCEPTED))
        return cls(references, distances.kthvalue(rank).values.item() * 1.01 + 1e-3)

    def __call__(self, pooled: Tensor) -> Tensor:
        return _distances(pooled, self.references) > self.limit


def _distances(pooled: Tensor, references: Tensor) -> Tensor:
    return 1 - (F.normalize(pooled.float()) @ references.to(pooled.device).float().T).amax(1)
