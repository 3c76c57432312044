"""Cross-validation's splits: stratified, and with each group in one fold."""

from collections import defaultdict

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.samples import SPLITS, Sample
from lightning_plants.datamodules.reading import DatasetReader
from lightning_plants.datamodules.splits.splitting import divide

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
