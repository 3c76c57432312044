"""Where caches live, and writing files that are whole or absent."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from lightning_plants.core.errors import UserError

MODEL_FILE = "model.safetensors"
RESULTS_MARK = "made_by.json"  # in each folder of results: the command, and its settings


class CannotWrite(UserError, OSError):
    """A full disk, or a folder that is read-only or gone."""


def encoding_of(content: bytes) -> str:
    """The encoding of a text file: UTF-8, UTF-16, or a code page such as Windows saves in."""
    if content.isascii() and b"\0" not in content:  # as each of 100,000 label files may be
        return "utf-8"
    import chardet

    return chardet.detect(content, max_bytes=len(content) + 1)["encoding"] or "utf-8"


def cache_folder() -> Path:
    """The user's cache folder for this package. `LIGHTNING_PLANTS_CACHE` moves it."""
    chosen = os.environ.get("LIGHTNING_PLANTS_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("lightning_plants")


@contextmanager
def naming_failure(path: Path) -> Iterator[None]:
    """Name the file in any failure to write within the block."""
    try:
        yield
    except OSError as error:
        if isinstance(error, CannotWrite) or path.suffix == ".partial":  # which `atomic` names
            raise
        raise CannotWrite(
            f"{path} cannot be written ({error.strerror or error}). Make room, or make the folder "
            "writable."
        ) from error


@contextmanager
def atomic(path: Path, keeps_mode: bool = False) -> Iterator[Path]:
    """Yield a sibling to write to, which replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        mode = (path if keeps_mode and path.exists() else partial).stat().st_mode
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.chmod(mode)  # safetensors would leave a file that only its owner can read
        partial.replace(path)
    except CannotWrite:
        raise
    except OSError as error:
        raise CannotWrite(
            f"{path} cannot be written ({error.strerror or error}). Any earlier version of it is "
            "whole. Make room, or make the folder writable."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    write_bytes(path, text.encode(errors="backslashreplace"))
