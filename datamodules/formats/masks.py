"""Masks as images: indices, palettes, black and white, or colours; of classes or of objects."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from lightning_plants.core.errors import UserError, comma_list
from lightning_plants.core.labels import OUTLINES
from lightning_plants.core.samples import IGNORE, MaskFile, Sample
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.datamodules.folder import Fault
from lightning_plants.datamodules.formats import mask_objects
from lightning_plants.datamodules.formats.layout import fold, pair, stem_without_role
from lightning_plants.datamodules.formats.mask_content import (
    MaskContent,
    class_colours,
    read_content,
)
from lightning_plants.datamodules.formats.mask_files import Layer
from lightning_plants.datamodules.formats.mask_legend import legend, stated_colours
from lightning_plants.datamodules.formats.records import needs_turning
from lightning_plants.datamodules.formats.source import Source, enclosing_box
from lightning_plants.datamodules.shapes import turn_points

_OF_OBJECTS = re.compile(r"instance|object|(?<![a-z])inst(?![a-z])", re.IGNORECASE)


def is_present(source: Source) -> bool:
    return bool(source.options.masks or source.masks.layers)


def read(source: Source) -> tuple[list[str], list[Sample]]:
    layers = list(source.masks.layers)
    of_objects = [layer for layer in layers if _OF_OBJECTS.search(str(layer))]
    of_classes = [layer for layer in layers if layer not in of_objects]
    if source.options.labels != OUTLINES:
        return _read_classes(source, _mask_of(source, _chosen(source) or of_classes or layers))
    used = _chosen(source) or of_objects or layers
    mask_of = _mask_of(source, used)
    if used[0] not in of_objects:
        return mask_objects.read_alone(source, mask_of, _read_classes)
    beside = of_classes if of_classes and not _rivals(source, of_classes) else []
    classes = _read_classes(source, _mask_of(source, beside)) if beside else None
    return mask_objects.read_numbered(source, mask_of, classes)


def _chosen(source: Source) -> list[Layer]:
    """The layers that `--data.masks` names, if it is given."""
    found = source.masks
    layers = [layer for layer, files in found.layers.items() if found.is_chosen(layer, files)]
    if source.options.masks and not layers:
        raise Fault(
            f"--data.masks {source.options.masks}: no images in such a folder, or with such an "
            f"ending, pair with a photo. Masks are in: {comma_list(map(str, found.layers))}."
        )
    return layers


def _rivals(source: Source, layers: Sequence[Layer]) -> bool:
    """Whether two of the layers hold a mask for the same photo."""
    found = source.masks
    keys = [Counter(fold(found.key_of[name]) for name in found.layers[layer]) for layer in layers]
    photos = Counter(fold(stem_without_role(name)) for name in source.photos)
    pairs = combinations(keys, 2)
    return any(a[key] + b[key] > photos[key] for a, b in pairs for key in a.keys() & b.keys())


def _mask_of(source: Source, layers: Sequence[Layer]) -> dict[str, str]:
    """Each photo's mask, among these layers."""
    if _rivals(source, layers):
        raise Fault(
            f"There are masks in {comma_list(map(str, layers))}. Choose one with --data.masks, "
            f"as --data.masks {layers[0].ending or layers[0].folder}."
        )
    files = sorted(name for layer in layers for name in source.masks.layers[layer])
    keys = {name: source.masks.key_of[name] for name in files}
    mask_of = pair(source, files, source.photos, lambda n: keys.get(n) or stem_without_role(n))
    for file in sorted(set(files) - set(mask_of.values())):
        source.warn("Masks with no image were passed over", file)
    return mask_of


def _contents(
    source: Source, mask_of: dict[str, str], colours: Sequence[int] = ()
) -> dict[str, MaskContent]:
    contents = {}
    read_all = map_ahead(
        lambda file: read_content(source, file, colours), mask_of.values(), "Reading masks"
    )
    for image, content in zip(mask_of, read_all, strict=True):
        if isinstance(content, UserError):
            source.faults.append(str(content))
        else:
            contents[image] = content
    return contents


def _sharp_contents(source: Source, mask_of: dict[str, str]) -> dict[str, MaskContent]:
    """What each photo's mask holds, with blurred ones snapped to the colours of the classes."""
    contents = _contents(source, mask_of)
    if blurred := {image: mask.file for image, mask in contents.items() if mask.is_blurred}:
        colours = class_colours(contents.values(), stated_colours(source))
        for image, file in blurred.items():
            del contents[image]
            if len(colours) > 1:
                source.warn("Blurred masks were snapped to their classes' colours", file)
            else:
                source.faults.append(
                    f"{file} was smoothed, as by JPEG, and its classes' values are too close to "
                    "be told apart again. Export the masks as PNG."
                )
        contents |= _contents(source, blurred, colours) if len(colours) > 1 else {}
    return contents


def _read_classes(source: Source, mask_of: dict[str, str]) -> tuple[list[str], list[Sample]]:
    contents = _sharp_contents(source, mask_of)
    names, labels, by_colour = legend(source, list(contents.values()))
    samples = source.samples(source.photos)
    for sample in samples:
        if sample.name not in contents:
            source.exclude(sample, "they have no mask")
            continue
        with source.collecting():
            content, header = contents[sample.name], source.header(sample.name)
            turn = needs_turning(source, header, content.size, sample.name, content.file)
            orientation = header.orientation if turn else 0
            sample.mask = MaskFile(content.file, labels, by_colour, orientation)
            if content.is_blurred:
                label_of = {v.colour: labels.get(v.key(by_colour), IGNORE) for v in content.values}
                sample.mask = MaskFile(content.file, label_of, True, orientation, is_blurred=True)
            _set_extents(source, sample, content, labels, by_colour)
    return names, samples


def _set_extents(
    source: Source, sample: Sample, content: MaskContent, labels: dict[int, int], by_colour: bool
) -> None:
    corners: dict[int, list[np.ndarray]] = defaultdict(list)
    for value in content.values:
        label = labels.get(value.key(by_colour), IGNORE)
        if label not in (0, IGNORE):
            points = np.reshape(value.box, (2, 2))
            is_turned = content.size != sample.size
            corners[label].append(
                turn_points(points, source.header(sample.name)) if is_turned else points
            )
    boxes = [enclosing_box(np.concatenate(corners[label])) for label in sorted(corners)]
    source.set_objects(sample, content.file, boxes, sorted(corners))
