"""Losses that are means over however many objects a batch happens to hold."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_plants.core.system.distributed import current_rank, summed


class Ratio(NamedTuple):
    """`total / max(count, 1)`, left undivided so that several devices can pool their counts."""

    total: Tensor
    count: Tensor  # type: ignore[assignment]


LossTerms = Mapping[str, Tensor | Ratio]


def divided(terms: LossTerms, across_ranks: bool = False) -> dict[str, Tensor]:
    """Divide each `Ratio` by its count, to give plain losses.

    With `across_ranks`, their mean over the ranks is the loss of the joined batch.
    """
    ratios = {name: term for name, term in terms.items() if isinstance(term, Ratio)}
    plain = {name: term for name, term in terms.items() if isinstance(term, Tensor)}
    if ratios:
        counts = torch.stack([ratio.count.detach().float() for ratio in ratios.values()])
        counts = (
            summed(counts).clamp(min=1) / current_rank().of if across_ranks else counts.clamp(min=1)
        )
        plain |= {name: ratios[name].total / n for name, n in zip(ratios, counts, strict=True)}
    return {name: plain[name] for name in terms}
