"""Splits that the user made: in a split file, in the labels, in list files, or as folders."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import EXCLUDED, Sample, not_excluded
from lightning_plants.datamodules.folder import Fault, parent, stem
from lightning_plants.datamodules.formats.layout import PathIndex, fold, split_named
from lightning_plants.datamodules.formats.missing_labels import (
    UNFINISHED,
    recorded_progress,
    unfinished,
)
from lightning_plants.datamodules.formats.source import Source


def apply_given_splits(source: Source, samples: Sequence[Sample]) -> None:
    """Put samples in the splits that name them. The rest keep the split of their folder."""
    if source.options.split_file:
        declared = _split_file(source, samples, source.options.split_file)
    else:
        declared = source.declared or _list_files(source, samples)
    members = {split: set(names) for split, names in declared.items() if names}
    for first, second in (("train", "val"), ("train", "test"), ("val", "test")):
        if first in members and members[first] == members.get(second):
            del members[second]
            source.warn("A split that repeats another was passed over", f"{second} is {first}")
    labelled = source.labelled
    to_do, empty, assisted = recorded_progress(source)
    for sample in samples:
        sample.assisted = assisted.get(sample.name, 0)
        if labelled is not None and sample.name in to_do and sample.name not in labelled:
            source.exclude(sample, "the app lists them as still to do")
    samples = not_excluded(samples)
    for sample in samples:
        named = [s for s in ("val", "test", "train") if sample.name in members.get(s, ())]
        if len(named) > 1:
            source.warn("Images listed in two splits stay in the held-out one", sample.name)
        if named:
            sample.split = named[0]
        elif sample.split in members or source.options.split_file:
            sample.split = None
    if any(sample.split == "train" for sample in samples):
        for sample in samples:
            if sample.split is None:
                source.exclude(sample, "they are in none of the splits")
    if labelled is not None:
        samples = not_excluded(samples)
        waiting = unfinished((sample.name for sample in samples), labelled | empty)
        for sample in samples:
            if sample.name in waiting:
                sample.split = EXCLUDED
                source.warn(UNFINISHED, sample.name)
            elif sample.name not in labelled:
                source.warn("Images with no label file count as having no objects", sample.name)


def listed_images(source: Source, file: str, index: PathIndex) -> list[str]:
    """The images that a list file names, a path or a stem a line, perhaps before a label."""
    images = []
    for number, line in enumerate(source.text(file).splitlines(), 1):
        if line := line.strip(' \t"'):
            matches = index.find(line, near=file) or index.find(line.split()[0], near=file)
            images += one_image(source, matches, f"{file} line {number}", line)
    return images


def one_image(source: Source, matches: list[str], where: str, written: str) -> list[str]:
    """The only match of a written name; otherwise none, and a fault."""
    if len(matches) == 1:
        return matches
    cause = f"could be {comma_list(matches)}" if matches else "is not in the folder"
    source.faults.append(
        f"{where}: the image '{written[:200]}' {cause}. Correct the entry, or remove it."
    )
    return []


def _list_files(source: Source, samples: Sequence[Sample]) -> dict[str, list[str]]:
    """`train.txt`, `val.txt` and `test.txt`, such as those under VOC's ImageSets."""
    files = [file for file in source.named(".txt") if split_named(stem(file))]
    # `train_12.txt` is an image's labels, even where the image has gone.
    files = [file for file in files if not re.search(r"\d", re.sub(r"20\d\d$", "", stem(file)))]
    if not files:
        return {}
    stems = {stem(image) for image in source.images}
    by_folder: dict[str, list[str]] = defaultdict(list)
    for file in files:
        if stem(file) not in stems:
            by_folder[fold(parent(file))].append(file)
    masks = (labels := source.options.labels) and labels.needs_outlines
    preferred = "imagesets/segmentation" if masks else "imagesets/main"
    chosen = [folder for folder in by_folder if folder.endswith(preferred)] or by_folder
    files = [file for folder in chosen for file in by_folder[folder]]
    if any(fold(stem(file)) == "train" for file in files):
        files = [file for file in files if fold(stem(file)) != "trainval"]
    index = PathIndex({*source.photos, *(sample.name for sample in samples)})
    declared: dict[str, list[str]] = defaultdict(list)
    for file in files:
        with source.collecting():
            declared[str(split_named(stem(file)))] += listed_images(source, file, index)
    return declared


def _split_file(source: Source, samples: Sequence[Sample], path: str) -> dict[str, list[str]]:
    """Lists of paths, stems or the numbers in the images' names, under train, val and test."""
    file = path if path in source.files else str(Path(path).expanduser().absolute())
    content = source.yaml(file)
    items = content.items() if isinstance(content, dict) else ()
    lists = [(split_named(key), entries) for key, entries in items if split_named(key)]
    if not lists or not all(
        isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)
        for _, entries in lists
    ):
        raise Fault(f"{file}: expected lists of images, as `train: [a.jpg, b.jpg]`.")
    index = PathIndex(sample.name for sample in samples)
    by_number: dict[str, list[str]] = defaultdict(list)
    for sample in samples:
        if len(numbers := re.findall(r"\d+", stem(sample.name))) == 1:
            by_number[numbers[0].lstrip("0")].append(sample.name)
    declared: dict[str, list[str]] = defaultdict(list)
    for split, entries in lists:
        for entry in entries:
            matches = index.find(entry) or by_number.get(entry.lstrip("0"), [])
            declared[str(split)] += one_image(source, matches, f"{file} `{split}`", entry)
    return declared
