"""What one running app holds: its folder, its model, uploads, and the order of the work."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from lightning_plants.app.workspace import DONE, Workspace
from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import read_header, value_span, within
from lightning_plants.core.value_range import range_for_model
from lightning_plants.inference.frames import Frame

if TYPE_CHECKING:
    from lightning_plants.app.recogniser import Recogniser

_KEPT_UPLOADS = 4
_COURTESY_SECONDS = 0.5  # for which ranking rests after the user has asked for something


class Session:
    """The state of one running app.

    Photos go by their numbers, so that no request names a path. Uploads count down from -1.
    """

    def __init__(self, workspace: Workspace | None, load: Callable[[], Recogniser] | None) -> None:
        self.workspace, self._load = workspace, load
        self.loading: Future[Recogniser] | None = Future() if load else None
        self._uploads: dict[int, bytes] = {}
        self._ranks: dict[str, dict[int, float]] = {"doubt": {}, "disagreement": {}}
        self._ranking: threading.Thread | None = None
        self._last_request, self._rank_by = 0.0, ""
        self._proposals = lru_cache(64)(
            lambda number, _: self.recogniser.propose(self.frame(number))
        )
        self._whole = lru_cache(1)(lambda number, _: self.frame(number, False).load()[0])

    def start(self) -> None:
        """Load the model and survey the labels, while the page already works."""

        def work() -> None:
            if self._load and self.loading:
                try:
                    self.loading.set_result(self._load())
                except Exception as error:
                    self.loading.set_exception(error)

        for job in (work, self.workspace and self.workspace.survey):
            threading.Thread(target=job or None, daemon=True).start()

    @property
    def recogniser(self) -> Recogniser:
        if self.loading is None:
            raise UserError("The app was started without a model.")
        return self.loading.result()

    @property
    def folder(self) -> Workspace:
        if self.workspace is None:
            raise UserError("The app was started without a folder. Give --data.root.")
        return self.workspace

    def name(self, number: int) -> str:
        """The file name of the folder's photo with this number."""
        require(0 <= number < len(self.folder.photos), f"There is no photo {number}.")
        return self.folder.photos[number]

    def image(self, number: int) -> Path | bytes:
        """A photo's path, or an upload's bytes."""
        return self._uploads.get(number) or self.folder.disk.path(self.name(number))

    def frame(self, number: int, for_model: bool = True) -> Frame:
        """A photo or an upload, with the range that it is read in if it is deep."""
        image, span = self.image(number), None
        if read_header(image).is_deep:
            span = (None if number in self._uploads else self.folder.span) or value_span(image)
        trained = self.recogniser.model.preprocessing.value_range if span and for_model else None
        return Frame("", image, value_range=span and range_for_model(trained, span, "")[0])

    def _stamp(self, number: int) -> object:
        self._last_request = time.monotonic()
        return None if number in self._uploads else self.folder.disk.stamp(self.name(number))

    def upload(self, content: bytes) -> dict[str, Any]:
        """Keep an uploaded photo among the last few. Returns its number and size."""
        size, number = read_header(content).size, min(self._uploads, default=0) - 1
        self._uploads = dict([*self._uploads.items(), (number, content)][-_KEPT_UPLOADS:])
        return {"number": number, "size": size}

    def picture(self, number: int, side: int, window: tuple[int, ...] | None = None) -> Image.Image:
        """A photo, upright and at most `side` px long; or a window of its full pixels."""
        stamp = self._stamp(number)
        # A JPEG decodes fastest at a half or a quarter, so somewhat less than `side` will do.
        image = (
            self._whole(number, stamp)
            if window
            else self.frame(number, False).load(within(side * 2 // 3))[0]
        )
        box: Any = window and tuple(
            min(max(0, edge), limit) for edge, limit in zip(window, image.size * 2, strict=True)
        )
        size = (box[2] - box[0], box[3] - box[1]) if box else image.size
        require(min(size) > 0, "That window is outside the photo.")
        if max(size) <= side:
            return image.crop(box) if box else image
        return image.resize(
            within(side)(size), Image.Resampling.BILINEAR, box or None, reducing_gap=2
        )

    def proposals(self, number: int) -> dict[str, Any]:
        """The model's predictions for a photo, cached until its file changes."""
        return self._proposals(number, self._stamp(number))

    def forget_rank(self, number: int) -> None:
        """Drop a photo's disagreement rank, after its labels have changed."""
        self._ranks["disagreement"].pop(number, None)

    def order(self, by: str) -> dict[str, Any]:
        """The photos ranked so far, the most telling first. Asking keeps the ranking going."""
        require(by in self._ranks, f"Photos are ranked by {' or '.join(self._ranks)}.")
        ranks, numbers = dict(self._ranks[by]), self._to_rank(by)
        self._rank_by = by
        if not (self._ranking and self._ranking.is_alive()):
            self._ranking = threading.Thread(target=self._rank, args=[by], daemon=True)
            self._ranking.start()
        ranked = [number for number in numbers if number in ranks]
        return {"order": sorted(ranked, key=lambda number: -ranks[number]), "of": len(numbers)}

    def _to_rank(self, by: str) -> list[int]:
        """The photos to rank: for doubt those still to do, for disagreement the labelled ones."""
        statuses = self.folder.statuses()
        return [
            n for n, status in enumerate(statuses) if (status == DONE) == (by == "disagreement")
        ]

    def _rank(self, by: str) -> None:
        for number in self._to_rank(by):
            while time.monotonic() < self._last_request + _COURTESY_SECONDS:
                time.sleep(0.1)
            if self._rank_by != by:
                return
            if number not in self._ranks[by]:
                rank = float("-inf")
                with suppress(UserError, OSError):
                    proposals = self.recogniser.propose(self.frame(number))
                    if by == "doubt":
                        rank = self.recogniser.doubt(proposals)
                    else:
                        rank = self.recogniser.disagreement(
                            proposals, self.folder.load(self.name(number), False)
                        )
                self._ranks[by][number] = rank
