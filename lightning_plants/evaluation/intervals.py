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

from lightning_plants.core.errors import plural
from lightning_plants.core.messages import spelled
from lightning_plants.core.task import LOSS, Score
from lightning_plants.evaluation.scores import mean_of_known
from lightning_plants.evaluation.stats import PerImageStats, shared_keys

MIN_GROUPS = 8
_MOST_BLOCKS = 100  # more groups are left out several at a time

Interval = tuple[float, float]


def why_none(groups: int) -> str:
    """The sentences that say why so few groups get no interval."""
    count = plural(groups, "independent group")
    return spelled(
        f"No intervals: the images make up {count}, and a sound interval needs {MIN_GROUPS}. "
        "`lightning crossval` scores every group, and gives one."
    )


def _replicates(
    runs: Sequence[PerImageStats], keys: list[list[str]], group_of: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """(runs, 1 + blocks) values of each score that all have, on the images in `group_of`."""
    groups = sorted(set(group_of.values()))
    blocks = min(len(groups), _MOST_BLOCKS)
    order = np.random.default_rng(0).permutation(len(groups)) % blocks
    block: dict[str | None, int] = dict(zip(groups, order.tolist(), strict=True))
    each = [
        run.replicates(np.array([block.get(group_of.get(k), -1) for k in run_keys]), blocks)
        for run, run_keys in zip(runs, keys, strict=True)
    ]
    names = [name for name in each[0] if all(name in scores for scores in each)]
    return {name: np.stack([scores[name] for scores in each]) for name in names}


def _jackknife(values: np.ndarray) -> tuple[float, int]:
    """The variance of the first value, from the others, and its degrees of freedom."""
    rest = values[1:][np.isfinite(values[1:])]
    return (float(rest.var()) * (len(rest) - 1) if len(rest) else 0.0), max(1, len(rest) - 1)


def _wilson(share: float, trials: float, t: float) -> Interval:
    pull = t * t / trials
    reach = math.sqrt(pull * share * (1 - share) + pull * pull / 4)
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return max(0.0, min(low, share)), min(1.0, max(high, share))


def _interval(kind: str, values: np.ndarray, groups: int) -> Interval:
    if kind == "fit":
        low, high = _interval("error", 1 - values, groups)
        return 1 - high, 1 - low
    score, (variance, freedom) = float(values[0]), _jackknife(values)
    t = float(stdtrit(freedom, 0.975))
    if kind == "error" and score > 0:
        factor = math.exp(t * math.sqrt(variance) / score)
        return score / factor, score * factor
    # A score with no spread, such as a perfect one, is as sure as its groups are many.
    spread = (share := min(1.0, score)) * (1 - share)
    return _wilson(share, spread / variance if min(spread, variance) > 1e-12 else groups, t)


def intervals(
    runs: Sequence[PerImageStats], scores: Mapping[str, Score], only: Sequence[bool] | None = None
) -> dict[str, Interval]:
    """The intervals of one run's scores, or of the mean over seeds or folds; none on few groups.

    `only` picks among a single run's images.
    """
    keys = shared_keys(runs)
    pairs = [
        pair for run, k in zip(runs, keys, strict=True) for pair in zip(k, run.groups, strict=True)
    ]
    group_of = dict(pair for place, pair in enumerate(pairs) if only is None or only[place])
    if (groups := len(set(group_of.values()))) < MIN_GROUPS:
        return {}
    means = {name: mean_of_known(x, 0) for name, x in _replicates(runs, keys, group_of).items()}
    return {
        name: _interval(scores.get(name, LOSS).kind, values, groups)
        for name, values in means.items()
        if np.isfinite(values[0])
    }


def class_intervals(stats: PerImageStats, name: str) -> list[Interval | None]:
    """Each class's interval of one score; None for a class that is in too few groups."""
    names, groups = np.unique(stats.groups, return_inverse=True)
    blocks = min(len(names), _MOST_BLOCKS)
    block_of = (np.random.default_rng(0).permutation(len(names)) % blocks)[groups]
    images, labels = stats.tallies[stats.tallies[:, 3] > 0, :2].T
    counts = [len(set(groups[images[labels == label]])) for label in range(stats.classes)]
    by_class = stats.class_replicates(name, block_of, blocks).T
    return [
        _interval("share", values, count) if count >= MIN_GROUPS else None
        for values, count in zip(by_class, counts, strict=True)
    ]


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
    candidate: Sequence[PerImageStats], baseline: Sequence[PerImageStats]
) -> dict[str, Difference]:
    """The paired difference in each score. Several seeds add their spread to the images' noise."""
    runs = [*candidate, *baseline]
    keys = shared_keys(runs)
    shared = set.intersection(*map(set, keys))
    groupings = [
        {key: group for key, group in zip(run_keys, run.groups, strict=True) if key in shared}
        for run, run_keys in zip(runs, keys, strict=True)
    ]
    group_of = min(groupings, key=lambda grouping: len(set(grouping.values())))
    groups, found = len(set(group_of.values())), {}
    for name, values in _replicates(runs, keys, group_of).items() if shared else ():
        sides = values[: len(candidate)], values[len(candidate) :]
        gap = sides[0].mean(0) - sides[1].mean(0)
        parts = [_jackknife(gap)]
        parts += [(s[:, 0].var(ddof=1) / len(s), len(s) - 1) for s in sides if len(s) > 1]
        variance = sum(part for part, _ in parts)
        # Welch's degrees of freedom
        freedom = variance**2 / sum(part**2 / dof for part, dof in parts) if variance else 1
        reach, value = float(stdtrit(freedom, 0.975)) * math.sqrt(variance), float(gap[0])
        interval = (value - reach, value + reach) if groups >= MIN_GROUPS else None
        if math.isfinite(value):
            found[name] = Difference(value, interval, len(shared), groups)
    return found
