"""The learner's process. It trains again whenever the labels have changed, and answers between.

It is sent ("examples", [Example]) and ("wanted", {number: (frame, size)}). It sends
("model", description), ("status", text), ("found", number, proposals) and ("error", text).
"""

import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import torch

from lightning_plants.app.learning.features import FrozenMaps
from lightning_plants.app.learning.messages import FEWEST, Example, received, send
from lightning_plants.app.learning.students import LOWEST, Finder, Namer
from lightning_plants.core.boxes import paired_iou
from lightning_plants.core.errors import UserError, plural
from lightning_plants.core.system.hardware import chosen_device, keep_freed_memory
from lightning_plants.core.system.threads import cores

_MOST_THREADS = 4
_FIRST_THRESHOLD, _TRIAL_PHOTOS, _ENOUGH_TRIALS = 0.15, 20, 30


class Learner:
    """Holds the student that answers, while the next one trains."""

    def __init__(self, maps: FrozenMaps, out: IO[bytes]) -> None:
        self._maps, self._out = maps, out
        self._student: Any = None
        self._seen: set[str] = set()  # by that student
        self._trials: deque[list[tuple[float, bool]]] = deque(maxlen=_TRIAL_PHOTOS)
        self._wanted: dict[int, Any] = {}
        self._answered: set[int] = set()

    def run(self, inbox: queue.Queue[Any]) -> None:
        examples, training = None, None
        while True:
            unanswered = [n for n in self._wanted if self._student and n not in self._answered]
            if not (inbox.empty() and (unanswered or training or examples)):
                kind, content = inbox.get()
                if kind == "examples":
                    examples = content
                else:
                    self._wanted, self._answered = content, self._answered & content.keys()
            elif unanswered:
                self._answer(unanswered[0])
            elif training:
                training = training if next(training, False) is None else None
            elif examples:
                training, examples = self._round(examples), None

    def _answer(self, number: int) -> None:
        self._answered.add(number)
        try:
            found = self._student.propose(*self._wanted[number])
        except UserError, OSError:  # the page names a photo that it cannot show
            found = {"objects": [], "classes": [], "unknown": False}
        send(self._out, "found", number, found)

    def _round(self, examples: Sequence[Example]) -> Iterator[None]:
        if is_shown := sum(bool(example.names) for example in examples) >= FEWEST:
            send(self._out, "status", f"Learning from {plural(len(examples), 'photo')}")
        readable, earlier = [], self._student
        for example in examples:
            try:
                if example.frame.name not in self._seen:
                    example.frame.load(lambda _: (1, 1))
                    if isinstance(earlier, Finder):
                        self._try(earlier, example)
                readable.append(example)
            except UserError:
                continue
            yield
        kind = Finder if any(len(example.boxes) for example in readable) else Namer
        student = kind(self._maps, readable, earlier)
        yield from student.learn()
        self._student, self._seen = student, {example.frame.name for example in readable}
        self._answered = set()
        if not is_shown:
            return
        description = {
            "threshold": self._threshold(),
            "class_names": student.names,
            "lowest": LOWEST,
            "finds_objects": kind is Finder,
            "finds_points": student.finds_points,
            "names_class": kind is Namer,
            "unit": "score",
        }
        send(self._out, "model", description)
        send(self._out, "status", f"Learnt from {plural(len(readable), 'photo')}")

    def _try(self, finder: Finder, example: Example) -> None:
        """Note which of a finder's proposals were right, on a photo that it has not learnt from."""
        found, trials = finder.propose(example.frame, example.size)["objects"], []
        boxes = torch.tensor([own["box"] for own in found]).view(-1, 1, 4)
        iou = paired_iou(boxes, torch.tensor(finder.boxes(example)).float())
        for own, row in zip(found, iou, strict=True):
            if is_right := bool(len(row) and row.max() >= (0.3 if finder.finds_points else 0.5)):
                iou[:, row.argmax()] = 0
            trials.append((own["score"], is_right))
        self._trials.append(trials)

    def _threshold(self) -> float:
        """The score from which proposals would have spared the most corrections."""
        trials = sorted((trial for own in self._trials for trial in own), reverse=True)
        if sum(is_right for _, is_right in trials) < _ENOUGH_TRIALS:
            return _FIRST_THRESHOLD
        spared = np.cumsum([1 if is_right else -1 for _, is_right in trials])
        return round(min(0.6, max(0.1, trials[spared.argmax()][0])), 2)


def main(device: str | None) -> None:
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's print must not get among the messages
    inbox: queue.Queue[Any] = queue.Queue()

    def listen() -> None:
        for message in received(sys.stdin.buffer):
            inbox.put(message)
        os._exit(0)  # the app has ended

    threading.Thread(target=listen, daemon=True).start()
    torch.set_num_threads(max(1, min(torch.get_num_threads(), cores() // 2, _MOST_THREADS)))
    keep_freed_memory()
    try:
        Learner(FrozenMaps(chosen_device(device)), out).run(inbox)
    except (UserError, OSError) as error:
        send(out, "error", str(error))
        os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1] or None)
