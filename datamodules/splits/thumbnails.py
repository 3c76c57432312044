"""What opening each image has shown, remembered for as long as its file is unchanged."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from lightning_plants.core.identity import content_digest
from lightning_plants.core.images import Size, UnreadableImage, within
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.datamodules.disk_cache import DiskCache
from lightning_plants.datamodules.splits.duplicates import find_alike

THUMBNAIL_SIDE = 32


def _state(sample: Sample) -> object:
    """What an image's pixels depend on."""
    return sample.stamp, sample.value_range


class ThumbnailIndex:
    """A grey thumbnail, the mean colour and the digest of each image that decodes whole."""

    def __init__(self, root: Path) -> None:
        self._root, self._cache = root, DiskCache(("images", root))
        self._changed = False

    @cached_property
    def _known(self) -> dict[str, tuple[object, bytes, list[float], str]]:
        return self._cache.recall() or {}

    def _is_known(self, sample: Sample) -> bool:
        return sample.name in self._known and self._known[sample.name][0] == _state(sample)

    def unchecked(self, samples: Sequence[Sample]) -> list[Sample]:
        return [sample for sample in samples if not self._is_known(sample)]

    def decode(self, sample: Sample, needed: Callable[[Size], Size]) -> Image.Image:
        """Decode an image, which is the only proof that it is whole, and take note of it."""
        image = sample.load(needed)
        if not self._is_known(sample):
            small = image.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR, reducing_gap=4)
            colour = np.asarray(small).mean((0, 1)).round(1).tolist()
            grey, digest = small.convert("L").tobytes(), content_digest(sample.source())
            self._known[sample.name] = _state(sample), grey, colour, digest
            self._changed = True
        return image

    def check(self, samples: Sequence[Sample]) -> list[str]:
        """Decode the images that never have been, set each digest, and return what is wrong."""

        def fault(sample: Sample) -> str | None:
            try:
                self.decode(sample, within(8 * THUMBNAIL_SIDE))
            except UnreadableImage as error:
                return str(error)
            return None

        faults = list(filter(None, map_ahead(fault, self.unchecked(samples), "Checking images")))
        for sample in filter(self._is_known, samples):
            sample.digest = self._known[sample.name][3]
        if self._changed:
            self._cache.keep(self._known)
            self._changed = False
        return faults

    def alike(self, samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of copies and of near duplicates among images that have been checked."""
        cache = DiskCache(
            ("alike", self._root), [(sample.name, sample.stamp) for sample in samples]
        )
        if (pairs := cache.recall()) is None:
            joined = b"".join(self._known[sample.name][1] for sample in samples)
            pairs = find_alike(np.frombuffer(joined, np.uint8).reshape(-1, *(THUMBNAIL_SIDE,) * 2))
            cache.keep(pairs)
        return pairs

    def mean_rgb(self, sample: Sample) -> list[float] | None:
        return self._known[sample.name][2] if self._is_known(sample) else None
