"""Making a split that has every class on every side, keeps groups whole, and holds as a set grows.

Each group draws a number from its name and the seed alone. Low numbers validate and high ones test.
The two limits then move just far enough for each class to come near its share.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from lightning_plants.core.samples import SPLITS, Sample
from lightning_plants.datamodules.folder import stem
from lightning_plants.datamodules.formats.source import Source

DEFAULT_SHARES = (70, 15, 15)
_SLACK = 0.15  # by which a side may miss its share, as a part of that, before a limit moves
_NO_CLASS = -1


@dataclass(eq=False)
class _Group:
    samples: list[Sample]
    counts: Counter[int]  # of its images, by class
    draw: float
    side: str = "train"
    is_fixed: bool = False


def complete_splits(
    samples: Sequence[Sample], source: Source, earlier: Mapping[Sample, str]
) -> str:
    """Make what the user's split lacks: all of it or, beside a test split, validation. Say how.

    Images keep the sides that they had in an `earlier` run, where the user has given them none.
    """
    existing = {sample.split for sample in samples}
    pool = [sample for sample in samples if sample.split in (None, "train")]
    shares = dict(zip(SPLITS, source.options.split_shares or DEFAULT_SHARES, strict=True))
    if "test" in existing:
        shares["train"] += shares.pop("test")
    shares = {"train": 1} if "val" in existing else {k: x for k, x in shares.items() if x}
    make_split(pool, shares, seed := source.options.split_seed, earlier)
    if len(shares) == 1:
        return "The split was given with the data."
    made = "The test split was given; the rest" if "test" in existing else "The split"
    return f"{made} was drawn by class, with related images kept together (seed {seed})."


def strata(samples: Sequence[Sample]) -> dict[Sample, set[int]]:
    """What a split keeps in proportion: each sample's classes, or the quintile of its number."""
    values = [sample.value for sample in samples if sample.value is not None]
    edges = np.quantile(values, [0.2, 0.4, 0.6, 0.8]) if values else np.zeros(0)
    return {
        sample: sample.classes if sample.value is None else {int(edges.searchsorted(sample.value))}
        for sample in samples
    }


def by_group(samples: Sequence[Sample]) -> list[list[Sample]]:
    """The samples of each group, in the order of the groups' names."""
    members: dict[tuple[bool, str], list[Sample]] = defaultdict(list)
    for sample in samples:
        members[sample.group is None, sample.group or sample.name].append(sample)
    return [members[key] for key in sorted(members)]


def make_split(
    samples: Sequence[Sample],
    shares: Mapping[str, float],
    seed: int,
    earlier: Mapping[Sample, str] | None = None,
) -> None:
    """Set each sample's split to train, or to the val and test that `shares` has."""
    classes, total = strata(samples), sum(shares.values())
    sides = {side: shares[side] / total for side in ("val", "test") if side in shares}
    groups, holders = [], defaultdict(list)
    for members in by_group(samples):
        counts = Counter(label for s in members for label in classes[s] or {_NO_CLASS})
        groups.append(group := _Group(members, counts, _draw(members[0], seed)))
        # A group that has trained a model stays in training, whatever else it holds.
        if had := {(earlier or {}).get(sample) for sample in members} & {"train", *sides}:
            group.side, group.is_fixed = next(side for side in SPLITS if side in had), True
        for label in counts:
            holders[label].append(group)
    settled = {group for group in groups if group.is_fixed}
    for label in sorted(holders, key=lambda label: (len(holders[label]), label)):
        for side, share in sides.items():
            _fill(holders[label], settled, label, side, share)
        settled.update(holders[label])
    for side in sides:
        for label in sorted(holders.keys() - {_NO_CLASS}):
            _put_on_side(
                [g for g in holders[label] if not g.is_fixed], holders[label], holders, side
            )
        if not any(group.side == side for group in groups) and not (earlier and side == "test"):
            _put_on_side(groups, groups, {}, side)
    for group in groups:
        for sample in group.samples:
            sample.split = group.side


def _draw(sample: Sample, seed: int) -> float:
    """A group's number from 0 to 1. A new folder or file type does not change it."""
    name = stem(sample.group) if sample.group == sample.name else sample.group or stem(sample.name)
    digest = hashlib.sha256(f"{seed}|{name}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _fill(groups: list[_Group], settled: set[_Group], label: int, side: str, share: float) -> None:
    """Give a side its share of one class, from the groups that are still open."""
    target = share * sum(group.counts[label] for group in groups)
    held = sum(group.counts[label] for group in groups if group.side == side)
    trained = [group for group in groups if group.side == "train"]

    def depth(group: _Group) -> float:
        return group.draw if side == "val" else 1 - group.draw

    # A group that would take twice the share is left to training.
    order = [g for g in trained if g not in settled and g.counts[label] <= max(1, 2 * target)]
    order = sorted(order, key=depth)[: len(trained) - 1]
    natural = sum(depth(group) < share for group in order)
    sizes = accumulate((group.counts[label] for group in order), initial=held)
    misses = [max(0, abs(size - target) - _SLACK * target) for size in sizes]
    count = min(range(len(misses)), key=lambda count: (misses[count], abs(count - natural)))
    for group in order[:count]:
        group.side = side


def _put_on_side(
    movable: list[_Group], groups: list[_Group], holders: Mapping[int, list[_Group]], side: str
) -> None:
    """Move one group to a side that has none of `groups`, if its own side can spare it."""
    if any(group.side == side for group in groups):
        return
    counts = Counter(group.side for group in groups)

    def is_spare(group: _Group) -> bool:
        others = (holders.get(label, groups) for label in group.counts)
        return all(any(g.side == group.side and g is not group for g in of) for of in others)

    def cost(group: _Group) -> tuple[object, ...]:
        depth = group.draw if side == "val" else 1 - group.draw
        return -counts[group.side], group.is_fixed, len(group.samples), depth

    if group := next(filter(is_spare, sorted(movable, key=cost)), None):
        group.side = side
