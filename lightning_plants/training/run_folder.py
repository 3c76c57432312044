"""The folder that a run writes to, and the names of its files."""

import csv
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from lightning_plants.core.errors import UserError
from lightning_plants.core.system.files import MODEL_FILE, RESULTS_MARK, write_text

if TYPE_CHECKING:
    from lightning_plants.core.samples import Sample

MODEL = MODEL_FILE
CONFIG = "config.yaml"
SPLIT = "split.json"
FINGERPRINT = "fingerprint.json"
HISTORY = "metrics.csv"
METRICS = "metrics.json"
REPORT = "report.html"
PANEL = "reconstructions.png"
PREDICTIONS = "predictions.csv"
CONFUSION = "confusion_{}.csv"
EVIDENCE = "evidence_{}.npz"
CHECKPOINT = "checkpoints/last.ckpt"
DATA = "data_marks.json"
_LOCK = ".lock"


def fingerprint(samples: Sequence["Sample"]) -> dict[str, int]:
    """Some images' file sizes, to tell this data from other data with the same names."""
    return {sample.name: sample.stamp[0] for sample in samples[:: len(samples) // 50 + 1]}


def read_history(run: Path) -> list[dict[str, float]]:
    """Empty where the file is missing or damaged."""
    try:
        rows = csv.DictReader((run / HISTORY).read_text("utf-8-sig").splitlines())
        return [{key: float(cell) for key, cell in row.items() if cell} for row in rows]
    except (OSError, ValueError, TypeError):
        return []


def is_run(path: Path) -> bool:
    """Whether `fit` made this folder, if only just. A user's own may hold a config too."""
    if not (path / CONFIG).is_file():
        return False
    is_bare = all(own.name.startswith((CONFIG, _LOCK)) for own in path.iterdir())
    return (
        (path / SPLIT).exists()
        or (path / _LOCK).exists()
        or (is_bare and not (path / CONFIG).stat().st_size)
    )


def numbered_runs(name: str) -> list[Path]:
    """Those of a config under runs/, the latest first."""
    found = Path("runs").glob("*-*")
    own = {
        int(p.name.rpartition("-")[2]): p
        for p in found
        if re.fullmatch(rf"{re.escape(name)}-\d+", p.name)
    }
    return [own[number] for number in sorted(own, reverse=True)]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @staticmethod
    def check_free(out: Path) -> None:
        """Refuse a folder that holds anything. One that a job script has just made is fine."""
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            raise _taken(out)

    @classmethod
    def claim(cls, out: Path | None, name: str, first_file: str = RESULTS_MARK) -> Path:
        """Make `out`, or else the first free `runs/<name>-<n>`. Two commands never get the same."""
        if out:
            cls.check_free(out)
        numbered = (Path("runs", f"{name}-{n}") for n in itertools.count(1))
        for path in [out] if out else numbered:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                try:
                    path.mkdir(exist_ok=out is not None)
                    os.close(os.open(path / first_file, os.O_CREAT | os.O_EXCL, 0o666))
                except FileExistsError:
                    continue
            except OSError as error:
                raise UserError(
                    f"The folder {path} cannot be made ({error.strerror}). Give another --out."
                ) from error
            return path
        raise _taken(path)

    @classmethod
    def create(cls, out: Path | None, name: str) -> "RunFolder":
        return cls(cls.claim(out, name, CONFIG))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands out, and clear away what a killed one was writing."""
        try:
            lock = FileLock(self.path / _LOCK).acquire(timeout=0)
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

    def written(self) -> list[str]:
        """The files that a user will want, the main ones first."""
        main = [MODEL, REPORT, "figures/", "tables/", METRICS, HISTORY, CONFIG]
        names = [*main, SPLIT, PANEL, PREDICTIONS, CHECKPOINT]
        return [name for name in names if (self.path / name).exists()]

    def write_json(self, name: str, content: Any) -> None:
        write_text(self.path / name, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def _taken(out: Path) -> UserError:
    return UserError(
        f"{out} exists already, and nothing is ever written over. Give another --out, "
        "or leave it out for a new folder under runs/."
        + " `fit --resume` goes on with the run in it."
        * (out / CHECKPOINT).is_file()
    )
