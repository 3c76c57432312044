"""The folder that a command writes to: claiming it, locking it, and saying what made it."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from lightning_plants.core.errors import UserError
from lightning_plants.core.messages import by_caller
from lightning_plants.core.system.files import RESULTS_MARK, write_text
from lightning_plants.core.version import __version__

LOCK = ".lock"

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """A path as a user gave it, with `~` expanded."""
    return Path(path).expanduser()


def check_free(out: PathLike | None) -> None:
    """Refuse a folder that holds anything. One that a job script has just made is fine."""
    if out and (path := as_path(out)).exists() and not (path.is_dir() and not any(path.iterdir())):
        raise _taken(path)


def free_folders(name: str) -> Iterator[Path]:
    """The paths `runs/<name>-<n>` that do not exist, the lowest first."""
    numbered = (Path("runs", f"{name}-{n}") for n in itertools.count(1))
    return (path for path in numbered if not path.exists())


def numbered_folders(name: str) -> list[Path]:
    """The folders `runs/<name>-<n>`, the latest first."""
    by_number = {
        int(path.name.rpartition("-")[2]): path
        for path in Path("runs").glob("*-*")
        if re.fullmatch(rf"{re.escape(name)}-\d+", path.name)
    }
    return [by_number[number] for number in sorted(by_number, reverse=True)]


class OutputFolder:
    """A folder of results. It serves wherever a path does."""

    _first_file = RESULTS_MARK  # whose exclusive creation claims the folder

    def __init__(self, path: PathLike) -> None:
        self.path = as_path(path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def claim(cls, out: PathLike | None, name: str) -> Self:
        """Make `out`, or else the first free `runs/<name>-<n>`. Two commands never get the same."""
        check_free(out)
        for path in [as_path(out)] if out else free_folders(name):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                try:
                    path.mkdir(exist_ok=bool(out))
                    os.close(os.open(path / cls._first_file, os.O_CREAT | os.O_EXCL, 0o666))
                except FileExistsError:
                    continue
            except OSError as error:
                raise UserError(
                    f"The folder {path} cannot be made ({error.strerror}). Give another --out."
                ) from error
            return cls(path)
        raise _taken(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands out, and clear away what a killed one was writing."""
        try:
            lock = FileLock(self.path / LOCK).acquire(timeout=0)
        except Timeout as error:
            raise UserError(
                f"Another command is working in {self.path}. Wait for it, or give another --out."
            ) from error
        except OSError as error:
            raise UserError(
                f"{self.path} cannot be written ({error.strerror}). Make it writable."
            ) from error
        with lock:
            for pattern in ("*.partial", "checkpoints/*.partial"):
                for cut_off in self.path.glob(pattern):
                    cut_off.unlink()
            yield

    def write_json(self, name: str, content: Any) -> None:
        write_text(self.path / name, json.dumps(content, indent=1, ensure_ascii=False) + "\n")

    def mark(self, command: str, **record: Any) -> None:
        """Record what made the folder. Readers then pass over it, if it lies among photos."""
        header = {"command": command, "lightning_plants": __version__}
        self.write_json(RESULTS_MARK, header | record)


def _taken(out: Path) -> UserError:
    message = (
        f"{out} exists already, and nothing is ever written over. Give another --out, "
        "or leave it out for a new folder under runs/."
    )
    if (out / "checkpoints").is_dir():
        message += f" `{by_caller('fit --resume', 'resume=True')}` goes on with the run in it."
    return UserError(message)
