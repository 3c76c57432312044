"""A folder for each class, inside or around any split folders; and folders with no labels."""

from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import parent
from lightning_plants.datamodules.formats.class_names import order_classes, tidy
from lightning_plants.datamodules.formats.layout import is_role, split_named
from lightning_plants.datamodules.formats.source import Source


def class_of_folders(source: Source) -> dict[str, str]:
    """Each folder's class: the name of the outermost folder that tells the images apart."""
    parts = {
        folder: [p for p in folder.split("/") if p and not (split_named(p) or is_role(p))]
        for folder in set(map(parent, source.photos))
    }
    while len({names[0] for names in parts.values() if names}) == 1:
        parts = {folder: names[1:] for folder, names in parts.items()}
    return {folder: tidy(names[0]) for folder, names in parts.items() if names}


def is_present(source: Source) -> bool:
    return bool(class_of_folders(source))


def read(source: Source) -> tuple[list[str], list[Sample]]:
    class_of = class_of_folders(source)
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
