"""Running ahead of a consumer in threads, in order and in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """The cores that this process may use, which on a cluster is not all of the machine's."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_ahead(
    function: Callable[[T], R],
    items: Iterable[T],
    label: str | None = None,
    threads: int | None = None,
) -> Iterator[R]:
    """`map`, with at most two results a thread waiting. A label shows progress on a terminal."""
    results = _results(function, items, threads or min(cores(), 16))
    return with_progress(results, label, len(items) if isinstance(items, Sized) else None)


def with_progress(items: Iterable[T], label: str | None, total: int | None) -> Iterator[T]:
    """The items, under a progress bar if there is a label and a terminal."""
    if not label or not sys.stderr.isatty():
        return iter(items)
    from rich.console import Console
    from rich.progress import track

    return iter(track(items, label, total, console=Console(stderr=True), transient=True))


def _results(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
