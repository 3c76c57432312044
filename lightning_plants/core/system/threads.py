"""Running ahead of a consumer in threads, in order and in bounded memory."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import cast

from lightning_plants.core.system.limits import core_limits


def cores() -> int:
    """The cores that this process may use, which on a cluster is not all of the machine's."""
    return min([os.process_cpu_count() or 1, *core_limits()])


def serial_blas() -> AbstractContextManager[object]:
    """A block in which NumPy's products take one thread each, as our own threads fill the cores."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def map_ahead[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    label: str | None = None,
    threads: int | None = None,
) -> Iterator[R]:
    """`map`, with at most two results a thread waiting. A label shows progress on a terminal."""
    results = _results(function, items, threads or min(cores(), 16))
    return with_progress(results, label, len(items) if isinstance(items, Sized) else None)


def with_progress[T](items: Iterable[T], label: str | None, total: int | None) -> Iterator[T]:
    """The items, under a progress bar if there is a label and a terminal."""
    if not label or not sys.stderr.isatty():
        return iter(items)
    return _under_bar(items, label, total)


def _under_bar[T](items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
    )
    console, started = Console(stderr=True), time.monotonic()
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        row = bar.add_task(label, total=total, rate="")
        for done, item in enumerate(items, 1):
            yield item
            rate = done / max(time.monotonic() - started, 1e-6)
            bar.update(row, completed=done, rate=f"{rate:.1f} a second")


def _results[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def ahead[T](items: Iterable[T], depth: int) -> Iterator[T]:
    """The items, made by one other thread that stays at most `depth` ahead. None is held back."""
    source, end = iter(items), object()
    pool = ThreadPoolExecutor(1)
    try:
        waiting = deque(pool.submit(next, source, end) for _ in range(depth))
        while (item := waiting.popleft().result()) is not end:
            waiting.append(pool.submit(next, source, end))
            yield cast(T, item)
    finally:
        pool.shutdown(cancel_futures=True)
