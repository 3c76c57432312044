"""Where caches live, and writing files that are whole or absent."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

RESULTS_MARK = "made_by.json"  # in each folder of results: the command, and its settings


def cache_folder() -> Path:
    """The user's cache folder for this package. `LIGHTNING_PLANTS_CACHE` moves it."""
    chosen = os.environ.get("LIGHTNING_PLANTS_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("lightning_plants")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a sibling to write to, which replaces `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        partial.touch()
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)  # safetensors would leave a file that only its owner can read
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
