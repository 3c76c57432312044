"""Objects from mask images: each number is one, or each connected region of a class."""

from collections.abc import Callable, Iterator

import numpy as np

from lightning_plants.core.images import Size
from lightning_plants.core.samples import IGNORE, Sample, evenly
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.datamodules.folder import Fault
from lightning_plants.datamodules.formats.class_names import listed_objects, sole_class
from lightning_plants.datamodules.formats.mask_content import MaskContent, open_mask, read_content
from lightning_plants.datamodules.formats.records import Record, Thing, assemble
from lightning_plants.datamodules.formats.source import MAX_OBJECTS, Source, too_many_objects
from lightning_plants.datamodules.shapes import patch_runs, semantic_map

Labels = tuple[list[str], list[Sample]]  # class names, and samples

_LOOKED_AT = 32  # masks
_MOST_CLASSES = 8  # that unnamed values are taken for; more must number objects


def read_alone(
    source: Source, mask_of: dict[str, str], read_classes: Callable[[Source, dict], Labels]
) -> Labels:
    """Read masks whose names do not say whether their values are classes or number the objects."""
    contents = [read_content(source, file) for file in evenly(list(mask_of.values()), _LOOKED_AT)]
    sharp = [mask for mask in contents if isinstance(mask, MaskContent) and not mask.is_blurred]
    values = {value.key(True) for mask in sharp for value in mask.values}
    named = len(listed_objects(source))
    if source.options.mask_classes or named > 1 or len(values) <= 2:
        return _read_regions(source, *read_classes(source, mask_of))
    if not named and len(values) <= _MOST_CLASSES:
        raise Fault(
            "The masks' values may number the objects, or stand for classes. If they number them, "
            "name their one class in a classes.txt. If not, name each with --data.mask_classes."
        )
    return read_numbered(source, mask_of, None)


def read_numbered(source: Source, mask_of: dict[str, str], classes: Labels | None) -> Labels:
    """Read masks of numbered objects. Each takes the commonest class under it in `classes`."""
    with_classes = {s.name: s for s in classes[1] if s.mask} if classes else {}
    only_name = "" if classes else sole_class(source)

    def record(image: str) -> Record:
        picture, values = open_mask(source, file := mask_of[image])
        present, numbers = np.unique(values, return_inverse=True)
        is_void = (present == IGNORE) & (picture.mode == "P") & (IGNORE - 1 not in present)
        numbers = np.where((present == 0) | is_void, 0, np.arange(len(present)) + 1)[numbers]
        labels = semantic_map(with_classes[image], picture.size) if classes else None
        things = []
        for window, patch in _patches(numbers, file):
            name = only_name
            if classes and labels is not None:
                votes = np.bincount(labels[window][patch], minlength=IGNORE)[1 : len(classes[0])]
                name = classes[0][1 + votes.argmax()]
            things.append(_thing(name, window, patch, picture.size))
        return Record(file, image, picture.size, things)

    images = [image for image in mask_of if not classes or image in with_classes]
    records = dict(zip(images, map_ahead(record, images, "Reading masks"), strict=True))
    names, samples = assemble(source, records, classes[0][1:] if classes else [only_name])
    others = source.samples(image for image in source.photos if image not in records)
    for sample in others:
        source.exclude(sample, "they have no mask")
    return names, sorted(samples + others, key=lambda sample: sample.name)


def _read_regions(source: Source, names: list[str], samples: list[Sample]) -> Labels:
    """Make an object of each connected region of a class."""
    from scipy.ndimage import label as connected

    def record(sample: Sample) -> Record:
        assert sample.mask is not None
        labels, file = semantic_map(sample, sample.size), sample.mask.name
        things = [
            _thing(names[label], window, patch, sample.size)
            for label in sorted(sample.classes)
            for window, patch in _patches(connected(labels == label, np.ones((3, 3)))[0], file)
        ]
        return Record(file, sample.name, sample.size, things)

    masked = [sample for sample in samples if sample.mask]
    records = {r.image: r for r in map_ahead(record, masked, "Finding objects")}
    source.warn("Each connected region of a class is one object", "those that touch count once")
    names, outlined = assemble(source, records, names[1:])
    return names, sorted(outlined + [s for s in samples if not s.mask], key=lambda s: s.name)


def _patches(numbers: np.ndarray, file: str) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """The rows and columns around each numbered object, and its pixels there."""
    from scipy.ndimage import find_objects

    if numbers.max() > MAX_OBJECTS:
        raise too_many_objects(file)
    for number, window in enumerate(find_objects(numbers), 1):
        if window:
            yield window, numbers[window] == number


def _thing(name: str, window: tuple[slice, ...], patch: np.ndarray, size: Size) -> Thing:
    rows, columns = window
    box = [columns.start, rows.start, columns.stop, rows.stop]
    return Thing(name, box, patch_runs(patch, columns.start, rows.start, size))
