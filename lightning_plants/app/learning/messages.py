"""What passes between the app and its learner, over the learner's standard input and output."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np

from lightning_plants.inference.frames import Frame

FEWEST = 3  # photos with labels, from which proposals are shown. Learning begins with the first.


class Example(NamedTuple):
    """One labelled photo."""

    frame: Frame
    size: tuple[int, int]
    names: list[str]  # of each box; with no boxes, that of the whole image, if any
    boxes: np.ndarray  # (N, 4); a point is a box of one pixel


def send(stream: IO[bytes], *message: Any) -> None:
    """Write one message. The other side may have ended."""
    with suppress(OSError, ValueError):
        stream.write(pickle.dumps(message))
        stream.flush()


def received(stream: IO[bytes]) -> Iterator[Any]:
    """The messages, until the other side ends."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)
