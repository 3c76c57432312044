"""Results of reading a folder, kept in the cache folder. Losing one costs only time."""

import contextlib
import hashlib
import os
import pickle
from functools import cache
from pathlib import Path
from typing import Any

from lightning_plants import core
from lightning_plants.core.system.files import atomic, cache_folder

# A cache folder may be shared, so a cached pickle may hold only plain data and these names.
_ALLOWED = {
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "pathlib": {"PosixPath", "WindowsPath"},
    "pathlib._local": {"PosixPath", "WindowsPath"},
    "lightning_plants.core.value_range": {"Span"},
    "lightning_plants.geo.blocks": {"Block"},
    "lightning_plants.core.samples": {"Dataset", "MaskFile", "Sample"},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _ALLOWED.get(module, ()):
            raise pickle.UnpicklingError(f"{module}.{name} has no place in a memo")
        return super().find_class(module, name)


def digest(value: object) -> str:
    """A short hash of a value's `ascii` form."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def store_folder() -> Path:
    """The folder of cached results and decoded images, which share one size limit."""
    return cache_folder() / "data"


@cache
def code_version() -> str:
    """A hash of the code that reads data, so that no upgrade reuses an older release's results."""
    folders = Path(__file__).parent, Path(core.__file__).parent
    return digest(
        [file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py"))]
    )


class DiskCache:
    """One value under a name. It is recalled only while `state` is what it was."""

    def __init__(self, name: object, state: object = None) -> None:
        self._path = store_folder() / f"{digest(name)}.memo"
        self._state = digest((code_version(), state)).encode()

    def recall(self) -> Any:
        """The stored value, or None if it is missing, stale or unreadable."""
        with contextlib.suppress(Exception), self._path.open("rb") as file:
            if file.read(len(self._state)) == self._state:
                value = _Unpickler(file).load()
                os.utime(self._path)
                return value
        return None

    def keep(self, value: Any) -> None:
        """Store the value. A failure to write is ignored."""
        with contextlib.suppress(OSError), atomic(self._path) as partial, partial.open("wb") as out:
            out.write(self._state)
            pickle.dump(value, out, pickle.HIGHEST_PROTOCOL)
