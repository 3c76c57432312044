"""The folder that a run writes to, and the names of its files."""

import itertools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning_plants.core.errors import UserError
from lightning_plants.core.files import RESULTS_MARK, write_text

if TYPE_CHECKING:
    from lightning_plants.core.samples import Sample

CONFIG = "config.yaml"
SPLIT = "split.json"
FINGERPRINT = "fingerprint.json"
HISTORY = "metrics.csv"
METRICS = "metrics.json"
REPORT = "report.html"
PANEL = "reconstructions.png"
PREDICTIONS = "predictions.csv"
CONFUSION = "confusion_{}.csv"
CHECKPOINT = "checkpoints/last.ckpt"


def fingerprint(samples: Sequence["Sample"]) -> dict[str, int]:
    """Some images' file sizes, to tell this data from other data with the same names."""
    return {sample.name: sample.stamp[0] for sample in samples[:: len(samples) // 50 + 1]}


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

    def written(self) -> list[str]:
        """The files that a user will want, the main ones first."""
        main = ["model.safetensors", REPORT, METRICS, HISTORY, CONFIG, SPLIT, PANEL, PREDICTIONS]
        names = [*main, CONFUSION.format("val"), CONFUSION.format("test"), CHECKPOINT]
        return [name for name in names if (self.path / name).exists()]

    def write_json(self, name: str, content: Any) -> None:
        write_text(self.path / name, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def _taken(out: Path) -> UserError:
    return UserError(
        f"{out} exists already, and nothing is ever written over. Give another --out, "
        "or leave it out for a new folder under runs/."
    )
