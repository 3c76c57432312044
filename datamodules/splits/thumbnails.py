"""What opening each image has shown, remembered for as long as its file is unchanged."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from lightning_plants.core.identity import content_digest
from lightning_plants.core.images import Size, UnreadableImage, within
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.threads import map_ahead, serial_blas
from lightning_plants.datamodules.disk_cache import DiskCache
from lightning_plants.datamodules.splits import keypoints
from lightning_plants.datamodules.splits.clusters import Clusters
from lightning_plants.datamodules.splits.duplicates import find_alike, look_hashes
from lightning_plants.datamodules.splits.matching_views import matching_pairs

THUMBNAIL_SIDE = 32
_AT_ONCE = 12  # pictures, whose arrays then still fit a core's cache


def _resized(image: Image.Image, size: Size) -> Image.Image:
    return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)


def _state(sample: Sample) -> object:
    """What an image's pixels depend on."""
    return sample.stamp, sample.value_range


class _Facts(NamedTuple):
    state: object
    grey: bytes
    colour: list[float]
    digest: str
    keypoints: bytes


class ThumbnailIndex:
    """A grey thumbnail, the mean colour, the digest and keypoints of each sound image."""

    def __init__(self, root: Path) -> None:
        self._root, self._cache = root, DiskCache(("images", root))
        self._changed, self._lock = False, threading.Lock()
        self._waiting: dict[str, np.ndarray] = {}  # grey pictures that have no keypoints yet
        # Read now: threads that each made it on first use would lose one another's entries.
        self._known = {name: _Facts(*facts) for name, facts in (self._cache.recall() or {}).items()}

    def _is_known(self, sample: Sample) -> bool:
        return sample.name in self._known and self._known[sample.name].state == _state(sample)

    def unchecked(self, samples: Sequence[Sample]) -> list[Sample]:
        return [sample for sample in samples if not self._is_known(sample)]

    def decode(self, sample: Sample, needed: Callable[[Size], Size]) -> Image.Image:
        """Decode an image, which is the only proof that it is whole, and take note of it."""
        image = sample.load(needed)
        if not self._is_known(sample):
            size = keypoints.size_for(sample.size)
            is_sharp = image.width >= min(sample.size[0], 1.5 * size[0])
            small = _resized(image if is_sharp else sample.load(within(256)), size)
            tiny = _resized(small, (THUMBNAIL_SIDE,) * 2)
            self._known[sample.name] = _Facts(
                _state(sample),
                tiny.convert("L").tobytes(),
                np.asarray(tiny).mean((0, 1)).round(1).tolist(),
                content_digest(sample.source()),
                b"",
            )
            with self._lock:
                self._changed = True
                self._waiting[sample.name] = np.asarray(small.convert("L"))
            self._find_keypoints(_AT_ONCE)
        return image

    def _find_keypoints(self, least: int) -> None:
        """Work on the waiting pictures, if there are so many. Singly, they would hold the GIL."""
        with self._lock:
            if len(self._waiting) < least:
                return
            waiting, self._waiting = self._waiting, {}
        for shape in {grey.shape for grey in waiting.values()}:
            alike = {name: grey for name, grey in waiting.items() if grey.shape == shape}
            found = keypoints.find_keypoints(np.stack(list(alike.values())))
            for name, points in zip(alike, found, strict=True):
                self._known[name] = self._known[name]._replace(keypoints=points.tobytes())

    def check(self, samples: Sequence[Sample]) -> list[str]:
        """Decode the images that never have been, set each digest, and return what is wrong."""

        def fault(sample: Sample) -> str | None:
            try:
                self.decode(sample, within(8 * THUMBNAIL_SIDE))
            except UnreadableImage as error:
                return str(error)
            return None

        with serial_blas():
            results = map_ahead(fault, self.unchecked(samples), "Checking images")
            faults = list(filter(None, results))
        self._find_keypoints(1)
        for sample in filter(self._is_known, samples):
            sample.digest = self._known[sample.name].digest
        self._set_looks(list(filter(self._is_known, samples)))
        if self._changed:
            self._cache.keep({name: tuple(facts) for name, facts in self._known.items()})
            self._changed = False
        return faults

    def _thumbnails(self, samples: Sequence[Sample]) -> np.ndarray:
        joined = b"".join(self._known[sample.name].grey for sample in samples)
        return np.frombuffer(joined, np.uint8).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)

    def alike(
        self, samples: Sequence[Sample], candidates: Sequence[tuple[int, int]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of copies, and of views of one scene, among images that have been checked."""

        def grey(index: int) -> Image.Image:
            width, height = keypoints.size_for(samples[index].size)
            image = samples[index].load(within(2 * max(width, height)))
            return _resized(image, (2 * width, 2 * height)).convert("L")

        cache = DiskCache(("alike", self._root), [(s.name, _state(s)) for s in samples])
        if (pairs := cache.recall()) is None:
            copies, near = find_alike(self._thumbnails(samples))
            joined = b"".join(self._known[sample.name].keypoints for sample in samples)
            points = np.frombuffer(joined, keypoints.KEYPOINT).reshape(len(samples), -1)
            tried = np.concatenate([near, np.array(candidates, int).reshape(-1, 2)])
            views = matching_pairs(points, tried, grey)
            same = Clusters(copies.tolist())
            cache.keep(pairs := (copies, views[[not same.are_joined(*v) for v in views.tolist()]]))
        return pairs

    def looks(self, samples: Sequence[Sample]) -> np.ndarray:
        """(N, 7) standardised measures of light, colour and sharpness, which tiles share."""
        grey = self._thumbnails(samples).astype(np.float32)
        colours = np.log(np.array([self._known[sample.name].colour for sample in samples]) + 1)
        low, high = np.percentile(grey, (5, 95), axis=(1, 2))
        detail = abs(np.diff(grey)).mean((1, 2))
        rows = np.column_stack(
            [colours[:, 1], np.diff(colours), grey.std((1, 2)), low, high, detail]
        )
        return (rows - rows.mean(0)) / (rows.std(0) + 1e-6)

    def _set_looks(self, samples: Sequence[Sample]) -> None:
        """Give checked images the hash by which a model knows their copies."""
        missing = [sample for sample in samples if sample.look is None]
        hashes = look_hashes(self._thumbnails(missing)) if missing else []
        for sample, look in zip(missing, hashes, strict=True):
            sample.look = look

    def mean_rgb(self, sample: Sample) -> list[float] | None:
        return self._known[sample.name].colour if self._is_known(sample) else None
