"""95% intervals, by leaving out one group of related images at a time.

A percentile bootstrap is too narrow on few groups. The jackknife is not, given Student's t for its
few degrees of freedom, and a scale on which a score's noise is even: Wilson's for shares, the
logarithm for errors. tests/evaluation/test_intervals.py measures the coverage.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from lightning_plants.evaluation.scores import ERRORS, mean_of_known
from lightning_plants.evaluation.stats import PerImageStats

MIN_GROUPS = 8
_MOST_BLOCKS = 100  # more groups are left out several at a time

Interval = tuple[float, float]


def why_none(groups: int) -> str:
    count = f"{groups} independent group{'s' * (groups != 1)}"
    return (
        f"No intervals: the images make up {count}, and a sound interval needs {MIN_GROUPS}. "
        "`lightning crossval` scores every group, and gives one."
    )


def _replicates(
    runs: Sequence[PerImageStats], group_of: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """(runs, 1 + blocks) values of each score that all have, on the images in `group_of`."""
    groups = sorted(set(group_of.values()))
    blocks = min(len(groups), _MOST_BLOCKS)
    order = np.random.default_rng(0).permutation(len(groups)) % blocks
    block = dict(zip(groups, order.tolist(), strict=True))
    each = [
        run.replicates(
            np.array([block[group_of[k]] if k in group_of else -1 for k in run.keys]), blocks
        )
        for run in runs
    ]
    names = [name for name in each[0] if all(name in own for own in each)]
    return {name: np.stack([own[name] for own in each]) for name in names}


def _jackknife(values: np.ndarray) -> tuple[float, int]:
    """The variance of the first value, from the others, and its degrees of freedom."""
    rest = values[1:][np.isfinite(values[1:])]
    return (float(rest.var()) * (len(rest) - 1) if len(rest) else 0.0), max(1, len(rest) - 1)


def _wilson(share: float, trials: float, t: float) -> Interval:
    pull = t * t / trials
    reach = math.sqrt(pull * share * (1 - share) + pull * pull / 4)
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return max(0.0, min(low, share)), min(1.0, max(high, share))


def _interval(name: str, values: np.ndarray, groups: int) -> Interval:
    score, (variance, freedom) = float(values[0]), _jackknife(values)
    t = float(stdtrit(freedom, 0.975))
    if name in ERRORS and score > 0:
        factor = math.exp(t * math.sqrt(variance) / score)
        return score / factor, score * factor
    # A score with no spread, such as a perfect one, is as sure as its groups are many.
    spread = (share := min(1.0, score)) * (1 - share)
    return _wilson(share, spread / variance if min(spread, variance) > 1e-12 else groups, t)


def intervals(
    runs: Sequence[PerImageStats], only: Sequence[bool] | None = None
) -> dict[str, Interval]:
    """Of one run's scores, or of the mean over seeds or folds. Empty on too few groups.

    `only` picks among a single run's images.
    """
    pairs = [pair for run in runs for pair in zip(run.keys, run.groups, strict=True)]
    group_of = dict(pair for place, pair in enumerate(pairs) if only is None or only[place])
    if (groups := len(set(group_of.values()))) < MIN_GROUPS:
        return {}
    means = {name: mean_of_known(own, 0) for name, own in _replicates(runs, group_of).items()}
    return {k: _interval(k, own, groups) for k, own in means.items() if np.isfinite(own[0])}


class Difference(NamedTuple):
    """One side's score less the other's, on the images that they share."""

    value: float
    interval: Interval | None
    images: int
    groups: int

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


def differences(
    ours: Sequence[PerImageStats], theirs: Sequence[PerImageStats]
) -> dict[str, Difference]:
    """Paired, by score. A side with several seeds adds their spread to the images' noise."""
    runs = [*ours, *theirs]
    shared = set.intersection(*(set(run.keys) for run in runs))
    groupings = [
        {key: group for key, group in zip(run.keys, run.groups, strict=True) if key in shared}
        for run in runs
    ]
    group_of = min(groupings, key=lambda own: len(set(own.values())))
    groups, found = len(set(group_of.values())), {}
    for name, values in _replicates(runs, group_of).items() if shared else ():
        sides = values[: len(ours)], values[len(ours) :]
        gap = sides[0].mean(0) - sides[1].mean(0)
        parts = [_jackknife(gap)]
        parts += [(s[:, 0].var(ddof=1) / len(s), len(s) - 1) for s in sides if len(s) > 1]
        variance = sum(part for part, _ in parts)
        freedom = (
            variance**2 / sum(part**2 / own for part, own in parts) if variance else 1
        )  # Welch
        reach, value = float(stdtrit(freedom, 0.975)) * math.sqrt(variance), float(gap[0])
        interval = (value - reach, value + reach) if groups >= MIN_GROUPS else None
        if math.isfinite(value):
            found[name] = Difference(value, interval, len(shared), groups)
    return found
