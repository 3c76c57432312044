"""The pictures that the page asks for: the folder's photos, and uploads."""

import threading
import time
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from lightning_plants.app.workspace import Workspace
from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import Size, read_header, value_span, within
from lightning_plants.core.value_range import ValueRange, range_for_model
from lightning_plants.inference.frames import Frame

_KEPT_UPLOADS = 4


class Gone(UserError):
    """An upload that has made room for later ones. The page sends it again."""


class Photos:
    """Photos go by their numbers, so that no request names a path. Uploads have negative ones."""

    def __init__(self, workspace: Workspace | None) -> None:
        self._workspace, self._uploads = workspace, dict[int, bytes]()
        self.last_shown = 0.0  # when the page last asked for a picture, by `time.monotonic`
        self._decoded, self._decoding = lru_cache(2)(self._decode), threading.Lock()

    def name(self, number: int) -> str:
        """The file name of the folder's photo with this number."""
        names = self._workspace.photos if self._workspace else []
        require(0 <= number < len(names), f"There is no photo {number}.")
        return names[number]

    def _source(self, number: int) -> Path | bytes:
        if number < 0 and (content := self._uploads.get(number)):
            return content
        if number < 0:
            raise Gone("That upload is no longer held.")
        name = self.name(number)
        assert self._workspace
        return self._workspace.disk.path(name)

    def stamp(self, number: int) -> object:
        """What changes when a photo's file does."""
        source = self._source(number)
        return isinstance(source, Path) and (source.stat().st_size, source.stat().st_mtime_ns)

    def size(self, number: int) -> Size:
        return read_header(self._source(number)).size

    def frame(self, number: int, trained: ValueRange | None = None) -> Frame:
        """A photo, with the range that it is read in if it is deep: a model's, where that suits."""
        source, span = self._source(number), None
        if read_header(source).is_deep:
            span = (number >= 0 and self._workspace and self._workspace.span) or value_span(source)
        name = self.name(number) if number >= 0 else "The photo"
        return Frame(name, source, value_range=span and range_for_model(trained, span, "")[0])

    def upload(self, content: bytes) -> dict[str, Any]:
        """Keep an uploaded photo among the last few. Returns its number and size."""
        _, size = Frame("", content).load(lambda _: (1, 1))
        number = -1 - (zlib.crc32(content) << 16 | len(content) % 2**16)
        others = [item for item in self._uploads.items() if item[0] != number]
        self._uploads = dict([*others, (number, content)][-_KEPT_UPLOADS:])
        return {"number": number, "size": size}

    def _decode(self, number: int, _: object, shrink: int) -> Image.Image:
        return self.frame(number).load(lambda size: within(max(size) // shrink)(size))[0]

    def picture(self, number: int, side: int, window: tuple[int, ...] | None = None) -> Image.Image:
        """A photo or a window of it, upright and at most `side` px long."""
        self.last_shown = time.monotonic()
        if not window:
            # A JPEG decodes fastest at a half or a quarter, so somewhat less than `side` will do.
            image = self.frame(number).load(within(side * 2 // 3))[0]
            box: Any = 0, 0, *image.size
        else:
            size = self.size(number)
            box = [min(max(0, edge), limit) for edge, limit in zip(window, size * 2, strict=True)]
            require(min(box[2] - box[0], box[3] - box[1]) > 0, "That window is outside the photo.")
            spare = max(1, max(box[2] - box[0], box[3] - box[1]) // side)
            with self._decoding:  # a grid asks for many windows of one photo at once
                image = self._decoded(
                    number, self.stamp(number), min(8, 1 << spare.bit_length() - 1)
                )
            box = tuple(
                edge * own / full
                for edge, own, full in zip(box, image.size * 2, size * 2, strict=True)
            )
        extent = max(1, round(box[2] - box[0])), max(1, round(box[3] - box[1]))
        wanted = within(min(side, max(extent)))(extent)
        return image.resize(wanted, Image.Resampling.BILINEAR, box, reducing_gap=2)
