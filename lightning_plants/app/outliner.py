"""Outlines from clicks and boxes. SAM is loaded on first use, and photos are encoded ahead."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from lightning_plants.app.labels import simplified
from lightning_plants.app.photos import Photos
from lightning_plants.core.errors import UserError
from lightning_plants.datamodules.formats.writing import rounded

Window = tuple[int, ...]
Click = tuple[float, float, bool]  # x, y, and whether it is on the object

_SIDE = 1024  # of SAM's input
_SLACK = 1.6  # an encoded window serves a view that is up to so many times smaller
_KEPT = 8  # windows, of 16 MB each


class Outliner:
    """Answers prompts at once, while one other thread encodes."""

    def __init__(self, photos: Photos, device: str | None) -> None:
        self._photos, self._device, self._sam = photos, device, Future[Any]()
        self._encoder, self._lock = ThreadPoolExecutor(1), threading.RLock()
        self._encoded: OrderedDict[tuple[int, object, Window], Future[Any]] = OrderedDict()
        self._last: tuple[Any, Any] = None, None  # a prompt, and its logits
        self.error: str | None = None  # why SAM cannot be had

    def close(self) -> None:
        self._encoder.shutdown(wait=False, cancel_futures=True)

    def _encode(self, number: int, window: Window) -> Any:
        if not self._sam.done():
            from lightning_plants.inference.sam import Sam

            try:
                self._sam.set_result(Sam(self._device))
                self.error = None
            except UserError as error:
                self.error = str(error)
                raise
        return self._sam.result().encode(self._photos.picture(number, 2 * _SIDE, window))

    def _window(self, number: int, view: Sequence[float] | None, points: Any = ()) -> Window:
        """A window that holds the points and is sharp enough for the view. Known ones go first."""
        size = np.array(self._photos.size(number))
        corners = np.reshape((0, 0, *size) if view is None else view, (2, 2))
        needed = (np.reshape(points, (-1, 2)) if len(points) else corners).clip(0, size)
        corners = np.r_[corners, needed].clip(0, size)
        side = max(_SIDE, np.ptp(corners, axis=0).max())
        known = [(0, 0, *size.tolist()), *(key[2] for key in self._encoded if key[0] == number)]
        for window in known:
            holds = (needed >= window[:2]).all() and (needed <= window[2:]).all()
            if holds and np.subtract(window[2:], window[:2]).max() <= _SLACK * side:
                return window
        span = np.minimum(size, round(1.2 * side))
        low = ((corners.min(0) + corners.max(0) - span) // 2).clip(0, size - span).astype(int)
        return *low.tolist(), *(low + span).tolist()

    def _ask(self, wanted: Sequence[tuple[int, Window]]) -> Future[Any]:
        """Encode these next, in this order, in place of what waits. Returns the first's future."""
        keys = [(number, self._photos.stamp(number), window) for number, window in wanted]
        for key, future in list(self._encoded.items()):
            if future.cancel() or (future.done() and future.exception()):
                del self._encoded[key]
        for key in keys:
            if key not in self._encoded:
                self._encoded[key] = self._encoder.submit(self._encode, key[0], key[2])
            self._encoded.move_to_end(key)
        while len(self._encoded) > _KEPT:
            self._encoded.popitem(last=False)
        return self._encoded[keys[0]]

    def prepare(self, number: int, view: Sequence[float] | None, ahead: Sequence[int]) -> None:
        """Begin to encode the part of a photo that is in view, and then the photos ahead."""
        with self._lock:
            later = [(other, self._window(other, None)) for other in ahead]
            self._ask([(number, self._window(number, view)), *later])

    def _embeddings(self, number: int, window: Window) -> Any:
        while True:
            with self._lock:
                future = self._encoded.get((number, self._photos.stamp(number), window))
                if not (
                    future and (future.running() or (future.done() and not future.exception()))
                ):
                    waiting = [(n, w) for (n, _, w), f in self._encoded.items() if not f.done()]
                    future = self._ask([(number, window), *waiting])
            try:
                return future.result()
            except CancelledError:  # another request has taken its place in the queue
                continue

    def of_clicks(
        self,
        number: int,
        view: Sequence[float] | None,
        box: Sequence[float] | None,
        clicks: Sequence[Click],
    ) -> list[Any]:
        """The outline, as a list of none or one, of the object that a box and clicks point out."""
        marks = np.reshape(clicks, (-1, 3))
        with self._lock:
            window = self._window(number, view, np.r_[marks[:, :2], np.reshape(box or [], (-1, 2))])
        embeddings, (prompt, logits) = self._embeddings(number, window), self._last
        earlier = logits if prompt == (number, window, box, clicks[:-1]) else None
        patch, logits = self._sam.result().of_clicks(embeddings, window, box, marks, earlier)
        self._last = (number, window, box, clicks), logits
        return _traced(*patch)

    def of_boxes(self, number: int, boxes: Sequence[Sequence[float]]) -> list[list[Any]]:
        """Likewise, of the object in each box."""
        from lightning_plants.inference.sam import windows_for

        array, outlines = np.reshape(boxes, (-1, 4)), dict[int, Any]()
        for wanted, places in windows_for(array, self._photos.size(number)):
            with self._lock:
                window = self._window(number, wanted, array[places].reshape(-1, 2))
            embeddings = self._embeddings(number, window)
            patches = self._sam.result().of_boxes(embeddings, window, array[places])
            outlines |= {
                place: _traced(*patch) for place, patch in zip(places, patches, strict=True)
            }
        return [outlines[place] for place in range(len(array))]


def _traced(pixels: np.ndarray, left: int, top: int) -> list[Any]:
    """The outer outline of a patch's largest piece, as every format can hold one."""
    from skimage.measure import find_contours

    rings = [x[:-1, ::-1] + (left - 0.5, top - 0.5) for x in find_contours(np.pad(pixels, 1), 0.5)]
    rings.sort(key=lambda ring: -np.ptp(ring, axis=0).prod())
    return list(map(rounded, simplified(rings[:1])))
