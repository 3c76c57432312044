"""The app's side of the learner: it passes on the saved labels, and keeps the answers."""

import subprocess
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from lightning_plants.app.desk import Desk
from lightning_plants.app.jobs import in_background
from lightning_plants.app.learning.messages import FEWEST, Example, received, send
from lightning_plants.app.photos import Photos
from lightning_plants.app.workspace import DONE
from lightning_plants.core.errors import UserError
from lightning_plants.core.samples import evenly

_MOST = 200  # photos that it learns from: the latest, and others at even steps
_WAIT_SECONDS = 20


class Tutor:
    """Starts the learner once there is something to learn. No call of it waits for training."""

    def __init__(self, desk: Desk, photos: Photos, device: str | None) -> None:
        self._desk, self._photos, self._device = desk, photos, device
        self._process: subprocess.Popen[bytes] | None = None
        self._sender, self._news = ThreadPoolExecutor(1), threading.Condition()
        self._examples: dict[str, Example | None] = {}  # the latest last
        self._found: dict[int, Any] = {}
        self._wanted: dict[int, Any] = {}
        self._is_on = False
        self.model: dict[str, Any] | None = None  # as `Recogniser.describe` gives it
        self.status = ""
        desk.on_save.append(self._note)

    def switch(self, is_on: bool) -> None:
        if is_on != self._is_on:
            self._is_on, self.model, self.status = is_on, None, ""
            self._sender.submit(self._teach if is_on else self._end)

    def close(self) -> None:
        self._is_on = False
        self._sender.shutdown(cancel_futures=True)
        self._end()

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _note(self, names: Iterable[str]) -> None:
        if self._is_on:
            self._sender.submit(self._teach, list(names))
        else:
            self._examples = {}

    def _teach(self, changed: Sequence[str] = ()) -> None:
        workspace, known = self._desk.workspace, self._examples
        numbers = {
            x: n
            for n, (x, own) in enumerate(zip(workspace.photos, workspace.statuses(), strict=True))
            if own == DONE
        }
        for name in changed:
            known.pop(name, None)
        latest = [name for name in [*known, *changed] if name in numbers]
        others = evenly(sorted(numbers.keys() - set(latest)), max(0, _MOST - len(latest)))
        self._examples = {
            name: known[name] if name in known else self._example(numbers[name])
            for name in [*others, *latest][-_MOST:]
        }
        examples = [example for example in self._examples.values() if example]
        names = [example.names for example in examples if example.names]
        can_learn = len({own[0] for own in names}) > bool(workspace.classes)
        if len(names) < FEWEST or not can_learn:
            of_two = ", of two classes" if workspace.classes else ""
            self.status = f"Proposals begin after {FEWEST} labelled photos{of_two}."
        if can_learn and self._is_on and len(numbers) < len(workspace.photos):
            self._start()
            self._send("examples", examples)

    def _example(self, number: int) -> Example | None:
        with suppress(UserError, OSError):
            labels = self._desk.workspace.load(self._photos.name(number), False)
            boxes = np.reshape([shape.box for shape in labels.objects], (-1, 4))
            return Example(
                self._photos.frame(number), self._photos.size(number), labels.names, boxes
            )
        return None

    def _start(self) -> None:
        if self._process and self._process.poll() is None:
            return
        self._end()
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        with (self._desk.journal.folder / "learner.log").open("wb") as log:
            process = in_background("-m", __package__, self._device or "", stderr=log, **pipes)
        self._process, self.status = process, self.status or "Starting to learn"
        threading.Thread(target=self._listen, args=[process], daemon=True).start()
        self._send("wanted", self._wanted)

    def _send(self, *message: Any) -> None:
        if self._process and self._process.stdin:
            send(self._process.stdin, *message)

    def _listen(self, process: Any) -> None:
        cause = "It starts again with the next saved photo."
        with suppress(ValueError):  # its pipe was closed
            for kind, *content in received(process.stdout):
                with self._news:
                    if kind == "found":
                        self._found[content[0]] = content[1]
                    elif kind == "model" and self._is_on:
                        self.model = content[0]
                    elif kind == "status":
                        self.status = content[0]
                    elif kind == "error":
                        cause = content[0]
                    self._news.notify_all()
        if process is self._process:
            self.model, self.status = None, f"The learner has stopped. {cause}"

    def proposals(self, number: int, ahead: Sequence[int]) -> dict[str, Any] | None:
        """The latest for a photo, or None if there are none yet. Those `ahead` are prepared."""
        wanted = {}
        for own in (number, *ahead):
            with suppress(UserError, OSError):
                wanted[own] = self._photos.frame(own), self._photos.size(own)
        with self._news:
            self._wanted = wanted
            self._found = {own: found for own, found in self._found.items() if own in wanted}
            self._sender.submit(self._send, "wanted", wanted)
            self._news.notify_all()
            self._news.wait_for(
                lambda: number in self._found or not self.model or self._wanted is not wanted,
                _WAIT_SECONDS,
            )
            return self._found.get(number) if self.model else None
