"""Seeded, stratified splits that keep each group on one side."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from lightning_plants.core.errors import UserError
from lightning_plants.core.samples import Sample

HELD_OUT_SHARE = 0.15
_IMAGES = -1  # counted like one more class, so that the splits' sizes come out right too


def complete_splits(samples: Sequence[Sample], num_classes: int, seed: int) -> None:
    """Make what the user's split lacks: all of it, 70/15/15, or validation out of train."""
    given = {sample.split for sample in samples} - {None}
    pool = [sample for sample in samples if sample.split in (None, "train")]
    if not pool:
        raise UserError(
            f"{samples[0].root} has only {' and '.join(sorted(map(str, given)))} images. "
            "Add a train folder, or give the folder above."
        )
    held_out = [] if "val" in given else ["val"] if given else ["val", "test"]
    shares = dict.fromkeys(held_out, HELD_OUT_SHARE)
    divide(pool, {"train": 1 - sum(shares.values()), **shares}, seed)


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
    if len(groups) < min(2, len(names)):
        raise UserError(
            f"The images in {samples[0].root} are all of one photo or group, so none can be held "
            "out for validation. Add others, or put some in a val folder."
        )
    groups = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    groups.sort(key=len, reverse=True)
    counts = [
        Counter(label for sample in group for label in {_IMAGES, *sample.labels.tolist()})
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
