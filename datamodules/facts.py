"""What opening each image has shown, remembered for as long as its file is unchanged."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from lightning_plants.core.files import atomic, cache_folder
from lightning_plants.core.images import Header, UnreadableImage, load_image, read_header
from lightning_plants.core.samples import Sample
from lightning_plants.core.threads import map_ahead
from lightning_plants.datamodules.folder import Stamp

THUMBNAIL_SIDE = 16
_LAYOUT = 1  # raise it when the same file would give other facts


@dataclass(slots=True)
class _Fact:
    stamp: Stamp
    header: Header
    thumbnail: np.ndarray | None = None  # set once the whole image has been decoded


class ImageFacts:
    """Sizes, orientations and thumbnails of the images under one root."""

    def __init__(self, root: Path) -> None:
        key = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:32]
        self._path = cache_folder() / "facts" / f"{_LAYOUT}-{key}.npz"
        self._facts: dict[str, _Fact] = {}
        self._changed = False
        with (
            contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
            np.load(self._path) as saved,
        ):
            columns = saved["names"].tolist(), saved["numbers"].tolist(), saved["thumbnails"]
            for name, (size, time, w, h, turn), thumbnail in zip(*columns, strict=True):
                self._facts[name] = _Fact((size, time), Header((w, h), turn), thumbnail)

    def header(self, name: str, stamp: Stamp, source: Path | bytes) -> Header:
        fact = self._facts.get(name)
        if fact is None or fact.stamp != stamp:
            fact = self._facts[name] = _Fact(stamp, read_header(source))
        return fact.header

    def decode(self, sample: Sample, at_least: int) -> Image.Image:
        """Decode an image whole, which is the only proof that it is, and note its thumbnail."""
        image, _ = load_image(sample.source(), at_least)
        fact = self._facts[sample.name]
        if fact.thumbnail is None:
            fact.thumbnail = np.asarray(image.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX))
            self._changed = True
        return image

    def check(self, samples: Sequence[Sample]) -> list[str]:
        """Decode the images that never have been, and return what is wrong with any."""

        def fault(sample: Sample) -> str | None:
            try:
                self.decode(sample, 16 * THUMBNAIL_SIDE)
            except UnreadableImage as error:
                return str(error)
            return None

        new = [sample for sample in samples if self._facts[sample.name].thumbnail is None]
        faults = list(filter(None, map_ahead(fault, new, "Checking images")))
        if self._changed:
            self._save()
        return faults

    def thumbnails(self, samples: Sequence[Sample]) -> np.ndarray:
        """(N, side, side, 3) uint8, of images that have been checked."""
        return np.array([self._facts[sample.name].thumbnail for sample in samples], np.uint8)

    def _save(self) -> None:
        whole = {name: fact for name, fact in self._facts.items() if fact.thumbnail is not None}
        numbers = [(*f.stamp, *f.header.size, f.header.orientation) for f in whole.values()]
        thumbnails = np.array([fact.thumbnail for fact in whole.values()])
        # Without a cache folder the checks are only slower.
        with contextlib.suppress(OSError), atomic(self._path) as partial, partial.open("wb") as out:
            np.savez(out, names=list(whole), numbers=numbers, thumbnails=thumbnails)
        self._changed = False
