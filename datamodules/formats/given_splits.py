"""Splits that the user made: declared in files, or shown by folders."""

from collections.abc import Mapping, Sequence

from lightning_plants.core.samples import EXCLUDED, Sample
from lightning_plants.datamodules.formats.source import Source


def apply_splits(
    source: Source, samples: Sequence[Sample], declared: Mapping[str, Sequence[str]]
) -> None:
    """Put samples in the splits that name them. The rest keep the split of their folder."""
    members = {split: set(names) for split, names in declared.items() if names}
    for first, second in (("train", "val"), ("train", "test"), ("val", "test")):
        if first in members and members[first] == members.get(second):
            del members[second]
            source.warn("A split that repeats another was passed over", f"{second} is {first}")
    for sample in samples:
        named = [
            split for split in ("val", "test", "train") if sample.name in members.get(split, ())
        ]
        if len(named) > 1:
            source.warn("Images listed in two splits stay in the held-out one", sample.name)
        if named:
            sample.split = named[0]
        elif sample.split in members:
            sample.split = None
    if any(sample.split == "train" for sample in samples):
        for sample in samples:
            if sample.split is None:
                sample.split = EXCLUDED
                source.warn("Images in none of the splits were left out", sample.name)
