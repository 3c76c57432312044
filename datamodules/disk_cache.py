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

# A cache folder may be shared, so a memo may hold plain data and these names, and nothing else.
_ALLOWED = {
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "pathlib": {"PosixPath", "WindowsPath"},
    "pathlib._local": {"PosixPath", "WindowsPath"},
    "lightning_plants.core.images": {"Header"},
    "lightning_plants.core.samples": {"Dataset", "MaskFile", "Sample"},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _ALLOWED.get(module, ()):
            raise pickle.UnpicklingError(f"{module}.{name} has no place in a memo")
        return super().find_class(module, name)


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def store_folder() -> Path:
    """Where memos and decoded images are kept, under one limit."""
    return cache_folder() / "data"


@cache
def code_version() -> str:
    """Changes with the code that reads, so that no upgrade meets an older release's results."""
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
        with contextlib.suppress(Exception), self._path.open("rb") as file:
            if file.read(len(self._state)) == self._state:
                value = _Unpickler(file).load()
                os.utime(self._path)
                return value
        return None

    def keep(self, value: Any) -> None:
        with contextlib.suppress(OSError), atomic(self._path) as partial, partial.open("wb") as out:
            out.write(self._state)
            pickle.dump(value, out, pickle.HIGHEST_PROTOCOL)
