"""Seeded, stratified splits that keep each group on one side."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from lightning_plants.core.samples import SPLITS, Sample
from lightning_plants.datamodules.formats.source import Source

DEFAULT_SHARES = (70, 15, 15)
_IMAGES = -1  # counted like one more class, so that the splits' sizes come out right too


def complete_splits(samples: Sequence[Sample], source: Source) -> str:
    """Make what the user's split lacks: all of it or, beside a test split, validation. Say how."""
    existing = {sample.split for sample in samples}
    pool = [sample for sample in samples if sample.split in (None, "train")]
    shares = dict(zip(SPLITS, source.options.split_shares or DEFAULT_SHARES, strict=True))
    if "test" in existing:
        shares["train"] += shares.pop("test")
    shares = (
        {"train": 1} if "val" in existing else {k: share for k, share in shares.items() if share}
    )
    divide(pool, shares, seed := source.options.split_seed)
    if len(shares) == 1:
        return "The split was given with the data."
    made = "The test split was given; the rest" if "test" in existing else "The split"
    return f"{made} was drawn by class, with related images kept together (seed {seed})."


def _strata(samples: Sequence[Sample]) -> dict[Sample, set[int]]:
    """What a split keeps in proportion: each sample's classes, or the quintile of its number."""
    values = [sample.value for sample in samples if sample.value is not None]
    edges = np.quantile(values, [0.2, 0.4, 0.6, 0.8]) if values else np.zeros(0)
    return {
        sample: sample.classes if sample.value is None else {int(edges.searchsorted(sample.value))}
        for sample in samples
    }


def divide(samples: Sequence[Sample], shares: Mapping[str, float], seed: int) -> None:
    """Set each sample's split, so that every class comes close to `shares`.

    Groups are dealt out largest first, each to the split that is furthest behind in the group's
    classes, rare ones counting most. The first split is the one to train on.
    """
    by_group: dict[tuple[bool, str], list[Sample]] = defaultdict(list)
    for sample in samples:
        by_group[sample.group is None, sample.group or sample.name].append(sample)
    names = list(shares)
    groups = [by_group[key] for key in sorted(by_group)]
    groups = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    groups.sort(key=len, reverse=True)
    strata = _strata(samples)
    counts = [
        Counter(label for sample in group for label in {_IMAGES, *strata[sample]})
        for group in groups
    ]
    totals: Counter[int] = Counter()
    for count in counts:
        totals.update(count)

    dealt: dict[str, list[list[Sample]]] = {name: [] for name in names}
    held: dict[str, Counter[int]] = {name: Counter() for name in names}
    for group, count in zip(groups, counts, strict=True):
        fullness = {
            name: sum((held[name][c] + n / 2) * n / totals[c] ** 2 for c, n in count.items())
            / share
            for name, share in shares.items()
        }
        name = min(fullness, key=fullness.__getitem__)
        dealt[name].append(group)
        held[name].update(count)
    for name in names[1:]:
        if not dealt[name] and len(dealt[names[0]]) > 1:
            dealt[name].append(dealt[names[0]].pop())
    for name, members in dealt.items():
        for group in members:
            for sample in group:
                sample.split = name
