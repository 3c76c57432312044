"""The rule by which a classifier marks a photo `unknown`: it is far from every training photo."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

_ACCEPTED = 0.96  # the share of photos like validation's that the limit lets pass
_ENOUGH = 20  # validation photos; with fewer, the training photos' own distances always count
_ALIKE = 0.85  # the least ratio of their median to validation's, at which they count otherwise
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
        """Fit the limit as a quantile of validation's distances.

        A few dozen distances place a quantile badly, so those among the training photos join them,
        unless fine-tuning or related photos have made these smaller.
        """
        references = F.normalize(train.float().cpu()).half()
        distances = _distances(val.cpu(), references)
        own = 1 - (references.float() @ references.float().T).fill_diagonal_(-1).amax(1)
        if len(val) < _ENOUGH or own.median() > _ALIKE * distances.median():
            distances = torch.cat([distances, own])
        return cls(references, distances.quantile(_ACCEPTED, interpolation="higher").item() + 1e-3)

    def __call__(self, pooled: Tensor) -> Tensor:
        return _distances(pooled, self.references) > self.limit


def _distances(pooled: Tensor, references: Tensor) -> Tensor:
    return 1 - (F.normalize(pooled.float()) @ references.to(pooled.device).float().T).amax(1)
