"""Semantic masks as images: indices, palettes, black and white, or colours."""

from collections import defaultdict

import numpy as np
from PIL import ImageOps

from lightning_plants.core.errors import UserError, comma_list
from lightning_plants.core.images import open_image
from lightning_plants.core.samples import IGNORE, MaskFile, Sample
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.datamodules.folder import Fault, parent
from lightning_plants.datamodules.formats.layout import fold, pair, split_named, stem_without_role
from lightning_plants.datamodules.formats.mask_legend import MaskContent, Value, legend
from lightning_plants.datamodules.formats.records import needs_turning
from lightning_plants.datamodules.formats.source import Source, enclosing_box
from lightning_plants.datamodules.shapes import extent, mask_values, turn_points


def is_present(source: Source) -> bool:
    return bool(source.options.masks) or len(source.photos) < len(source.images)


def _mask_files(source: Source) -> list[str]:
    if chosen := source.options.masks:
        wanted = "/" + fold(chosen).replace("\\", "/").strip("./") + "/"
        files = [name for name in source.images if wanted in f"/{fold(name)}"]
        if not files:
            raise Fault(f"--data.masks {chosen}: there are no images in such a folder.")
        return files
    sets: dict[str, list[str]] = defaultdict(list)
    for name in sorted(set(source.images) - set(source.photos)):
        if "segmentationobject" not in fold(name):  # VOC's instances, beside its classes
            sets["/".join(p for p in parent(name).split("/") if not split_named(p))].append(name)
    if len({folder.rpartition("/")[2] for folder in sets}) > 1:
        keys = [{stem_without_role(name) for name in files} for files in sets.values()]
        if set.intersection(*keys):
            raise Fault(
                f"There are masks in {comma_list(sets)}. Choose one with --data.masks FOLDER."
            )
    return sorted(name for files in sets.values() for name in files)


def _content(source: Source, file: str) -> MaskContent | UserError:
    """The values in a mask, with each one's colour, pixel count and extent."""
    try:
        with open_image(source.root / file) as opened:
            if opened.format in ("JPEG", "MPO"):
                raise Fault(f"{file}: JPEG blurs a mask's values. Export the masks as PNG.")
            picture = ImageOps.exif_transpose(opened)
    except UserError as error:
        return error
    is_wide = picture.mode.startswith(("I", "F"))
    pixels = mask_values(picture, by_colour=not (is_wide or picture.mode == "P"))
    values, firsts, counts = np.unique(pixels, return_index=True, return_counts=True)
    if len(values) > IGNORE:
        return Fault(
            f"{file}: {len(values)} different values, so it was smoothed or is no mask. "
            "Save it with one value for each class, resized by nearest neighbour."
        )
    colours = values if picture.mode != "P" else mask_values(picture, True).ravel()[firsts]
    entries = []
    for value, colour, count in zip(
        values.tolist(), colours.tolist(), counts.tolist(), strict=True
    ):
        grey = colour & 255 if colour == (colour & 255) * 0x010101 else None
        index = value if is_wide or picture.mode == "P" else grey
        entries.append(Value(index, -1 if is_wide else colour, count, extent(pixels == value)))
    return MaskContent(file, picture.size, entries)


def read(source: Source) -> tuple[list[str], list[Sample]]:
    files = _mask_files(source)
    photos = sorted(set(source.photos) - set(files))
    mask_of = pair(source, files, photos, stem_without_role)
    for file in sorted(set(files) - set(mask_of.values())):
        source.warn("Masks with no image were passed over", file)
    contents: dict[str, MaskContent] = {}
    read_all = map_ahead(lambda file: _content(source, file), mask_of.values(), "Reading masks")
    for image, content in zip(mask_of, read_all, strict=True):
        if isinstance(content, UserError):
            source.faults.append(str(content))
        else:
            contents[image] = content
    names, labels, by_colour = legend(source, list(contents.values()))

    samples = source.samples(photos)
    for sample in samples:
        if sample.name not in contents:
            source.exclude(sample, "they have no mask")
            continue
        with source.collecting():
            content, header = contents[sample.name], source.header(sample.name)
            turn = needs_turning(source, header, content.size, sample.name, content.file)
            orientation = header.orientation if turn else 0
            sample.mask = MaskFile(content.file, labels, by_colour, orientation)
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
