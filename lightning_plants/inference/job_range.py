"""One value range for a job's deep images, and notes on what is not read of its files."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.images import UnreadableImage, read_header, value_span
from lightning_plants.core.messages import spelled
from lightning_plants.core.rasters import Header, unread_parts
from lightning_plants.core.samples import evenly
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.core.value_range import Span, ValueRange, range_for_model
from lightning_plants.inference.frames import Frame

log = logging.getLogger(__name__)

_LOOKED_AT = 64  # images of a list
_HELD_BACK = 8  # images of an iterator, which may be a camera's


def with_value_range(
    items: Iterable[Any],
    trained: ValueRange | None,
    asked: ValueRange | None = None,
    reads_bands: bool = False,
) -> Iterator[Any]:
    """Yield the items, each photo with the range that its job's deep images are read in.

    That is the one `asked` for, or else is chosen from the model's and the images' own values.
    """
    remaining, chosen, noted = iter(items), asked, set[str]()
    while (item := next(remaining, None)) is not None:
        header = _header(item)
        for note in set(unread_parts(header, reads_bands)) - noted:
            noted.add(note)
            log.warning("Note: %s, such as %s", note, item.name)
        is_open = header.is_deep and item.value_range is None
        if is_open and chosen is None:
            is_listed = isinstance(items, Sequence)
            later = list(remaining if is_listed else itertools.islice(remaining, _HELD_BACK))
            remaining = itertools.chain(later, remaining)
            deep = [item, *(other for other in later if _header(other).is_deep)]
            chosen = _chosen_range(evenly(deep, _LOOKED_AT), trained)
        yield replace(item, value_range=chosen) if is_open else item


def _chosen_range(frames: Sequence[Frame], trained: ValueRange | None) -> ValueRange | None:
    images = (image for frame in frames for image in frame.glimpses())
    if (span := Span.joined(map_ahead(value_span, images))) is None:
        return None
    chosen, note = range_for_model(trained, span, "--value_range")
    if note:
        log.warning("Note: %s.", spelled(note))
    return chosen


def _header(item: Any) -> Header:
    """An item's header, as far as it can be deep: no JPEG is opened for it."""
    image, plain = getattr(item, "image", None), Header((0, 0), 1)
    if isinstance(image, np.ndarray):
        return plain._replace(is_deep=image.dtype != np.uint8)
    if isinstance(image, Image.Image):
        return plain._replace(is_deep=image.mode[0] in "IF")
    if header := getattr(item, "tiff_header", None):
        return header
    is_file = isinstance(image, Path) and image.suffix.lower() in (".png", ".tif", ".tiff")
    with suppress(UnreadableImage):
        return read_header(image) if is_file or isinstance(image, bytes) else plain  # type: ignore[arg-type]
    return plain
