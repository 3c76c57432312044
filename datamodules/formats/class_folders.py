"""A folder for each class, inside or around any split folders; and folders with no labels."""

import re
from collections import Counter, defaultdict

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import Fault, parent, stem
from lightning_plants.datamodules.formats.class_names import order_classes, tidy
from lightning_plants.datamodules.formats.layout import is_role, split_named
from lightning_plants.datamodules.formats.source import Source

_COUNTED = re.compile(r"[a-zA-Z_ -]*\(?\d{1,4}\)?")  # as 1.jpg, which many folders have


def class_of_folders(source: Source) -> dict[str, str]:
    """Each folder's class: the name of the outermost folder that tells the images apart."""
    parts = {
        folder: [p for p in folder.split("/") if p and not (split_named(p) or is_role(p))]
        for folder in set(map(parent, source.photos))
    }
    while len({names[0] for names in parts.values() if names}) == 1:
        parts = {folder: names[1:] for folder, names in parts.items()}
    for inner in _copies_of_the_set(parts):
        parts |= {folder: names[1:] for folder, names in parts.items() if names[:1] == [inner]}
    return {folder: tidy(names[0]) for folder, names in parts.items() if names}


def _copies_of_the_set(parts: dict[str, list[str]]) -> list[str]:
    """Folders among the classes' that hold those classes again, as some downloads have."""
    outer, inner = {names[0] for names in parts.values() if len(names) == 1}, defaultdict(set)
    for first, *rest in filter(None, parts.values()):
        inner[first].update(rest[:1])
    return [name for name, held in inner.items() if name not in outer and len(held & outer) > 1]


def _refuse_renditions(source: Source, class_of: dict[str, str]) -> None:
    """Refuse outer folders that hold the same pictures, such as in colour, grey and cut out."""
    keys: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for name in source.photos:
        folder, outer = parent(name), class_of.get(parent(name))
        parts = [p for p in folder.split("/") if p and not (split_named(p) or is_role(p))]
        if outer and tidy(parts[-1]) != outer and not _COUNTED.fullmatch(stem(name)):
            keys[outer].add((parts[-1], stem(name)))
    holders = Counter(key for of_outer in keys.values() for key in of_outer)
    shared = [key for key, count in holders.items() if count > 1]
    if len({inner for inner, _ in shared}) > 1 and 4 * len(shared) > len(holders):
        raise Fault(
            f"The folders {comma_list(keys)} hold the same pictures in the same subfolders. If "
            "the subfolders are the classes, give one of those folders as --data.root. If the "
            "outer ones are, give --data.format folders."
        )


def is_present(source: Source) -> bool:
    return bool(class_of_folders(source))


def read(source: Source) -> tuple[list[str], list[Sample]]:
    class_of = class_of_folders(source)
    if not source.options.format:
        _refuse_renditions(source, class_of)
    names = order_classes(source, {name: folder for folder, name in sorted(class_of.items())})
    label_of = {name: label for label, name in enumerate(names)}
    samples = source.samples(source.photos)
    for sample in samples:
        if parent(sample.name) in class_of:
            sample.label = label_of[class_of[parent(sample.name)]]
        else:
            source.exclude(sample, "they are in no class's folder")
    return names, samples


def read_unlabelled(source: Source) -> tuple[list[str], list[Sample]]:
    """No class names, and a sample with no labels for each photo."""
    return [], source.samples(source.photos)
