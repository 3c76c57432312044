"""Decode once: letterboxed uint8 images in a memory-mapped file in the user's cache folder."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from lightning_plants.core.system.files import atomic
from lightning_plants.core.system.threads import with_progress
from lightning_plants.datamodules.disk_cache import code_version, digest, store_folder

CACHE_GB = 50.0  # that all caches together stay under, by default
_SPARE_DISK = 1 << 30


def cached_rows(
    identity: Sequence[object],
    shape: tuple[int, ...],
    make_rows: Callable[[], Iterable[np.ndarray]],
    limit: int,
    label: str = "Decoding images",
) -> np.ndarray | None:
    """A read-only uint8 array of `shape`, or None where the disk or `limit` cannot hold it.

    Args:
        identity: Everything that the rows depend on: files, their stamps, and settings.
        shape: The number of rows, then the shape of one.
        make_rows: Gives them in order. It is called only if the cache has to be built.
        limit: Bytes that all caches together may take. The least recently used make room.
        label: Of the progress bar.
    """
    path = store_folder() / f"{digest((code_version(), shape, identity))}.u8"
    size = int(np.prod(shape, dtype=np.int64))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _lock(path):  # a second run waits here, and then finds the file
            if not (path.exists() and path.stat().st_size == size):
                if not _make_room(path, size, limit):
                    return None
                with atomic(path) as partial, partial.open("wb") as file:
                    for row in with_progress(make_rows(), label, shape[0]):
                        file.write(np.ascontiguousarray(row).data)
            os.utime(path)
            return np.memmap(path, np.uint8, "r", shape=shape)
    except OSError:
        return None


def _lock(path: Path, timeout: float = -1) -> FileLock:
    return FileLock(path.parent / f"{path.name.partition('.')[0]}.lock", timeout)


def _make_room(path: Path, size: int, limit: int) -> bool:
    """Evict caches, oldest first. A run that has one mapped keeps reading it."""
    for unfinished in path.parent.glob("*.u8.*.partial"):
        if unfinished.name.startswith(path.name):
            unfinished.unlink()
        else:
            _remove_unless_busy(unfinished)
    files = [*path.parent.glob("*.u8"), *path.parent.glob("*.memo")]
    others = sorted((file.stat().st_mtime_ns, file.stat().st_size, file) for file in files)
    used = sum(bytes_ for _, bytes_, _ in others)
    room = min(limit, shutil.disk_usage(path.parent).free + used - _SPARE_DISK)
    if size > room:
        return False
    for _, bytes_, other in others:
        if used + size > room and _remove_unless_busy(other):
            used -= bytes_
    return True


def _remove_unless_busy(path: Path) -> bool:
    with contextlib.suppress(Timeout, OSError), _lock(path, timeout=0):
        path.unlink()
    return not path.exists()
