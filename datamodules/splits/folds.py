"""Cross-validation's splits: stratified, and with each group in one fold."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.samples import SPLITS, Sample
from lightning_plants.datamodules.reading import DatasetReader
from lightning_plants.datamodules.splits.splitting import by_group, strata

_IMAGES = -1  # counted like one more class, so that the sizes come out right too
_INNER_SHARES = {"train": 85, "val": 15}


def make_folds(reader: DatasetReader, count: int) -> list[dict[str, list[str]]]:
    """The images' names by split, for each fold. Any split that the folder has is pooled.

    A fold is its run's test split. The validation images, which choose the epoch, come from the
    other folds.
    """
    reader.group()
    samples, seed = reader.usable, reader.source.options.split_seed
    _refuse_too_few(samples, reader.dataset.class_names, count)
    divide(samples, {str(fold): 1 for fold in range(count)}, seed)
    fold_of = {sample: int(str(sample.split)) for sample in samples}
    folds = []
    for fold in range(count):
        for sample in samples:
            sample.split = "test"
        divide([s for s in samples if fold_of[s] != fold], _INNER_SHARES, seed + fold)
        folds.append({split: [s.name for s in samples if s.split == split] for split in SPLITS})
        require(
            all(folds[-1].values()),
            f"Fold {fold + 1} of {count} would leave no images to train, validate or test on. "
            "Use fewer --folds, or label more images; `lightning audit` shows the groups.",
        )
    return folds


def _refuse_too_few(samples: list[Sample], class_names: list[str], count: int) -> None:
    groups: dict[int, set[str]] = defaultdict(set)
    for sample in samples:
        for label in sample.classes if class_names else ():
            groups[label].add(sample.group or sample.name)
    short = {
        class_names[label]: len(names) for label, names in groups.items() if len(names) < count
    }
    least = min(short.values(), default=count)
    fewer = f"Use --folds {least}, or label" if least > 1 else "Label"
    require(
        not short,
        f"{count} folds need each class in at least {count} images, with related images counted "
        f"once. These have fewer: {comma_list((f'{name} ({n})' for name, n in short.items()), 8)}. "
        f"{fewer} more of them.",
    )


def divide(samples: Sequence[Sample], shares: Mapping[str, float], seed: int) -> None:
    """Set each sample's split, so that every class comes close to `shares`.

    Groups are dealt out largest first, each to the split that is furthest behind in the group's
    classes, rare ones counting most. The first split is the one to train on.
    """
    names, groups = list(shares), by_group(samples)
    groups = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    groups.sort(key=len, reverse=True)
    classes = strata(samples)
    counts = [
        Counter(label for sample in group for label in {_IMAGES, *classes[sample]})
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
