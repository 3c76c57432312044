"""Training and tables for the whole folder, each as a command in a process of its own."""

import csv
import itertools
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from lightning_plants.app.labels import Labels
from lightning_plants.app.workspace import Workspace
from lightning_plants.configs import shipped
from lightning_plants.core.errors import require
from lightning_plants.core.labels import BOXES, IMAGE_CLASS, OUTLINES, PIXEL_CLASSES, POINTS
from lightning_plants.core.run_folder import REPORT
from lightning_plants.core.system.output_folder import free_folders
from lightning_plants.core.tables import as_written
from lightning_plants.core.task import tasks_reading

_LINES, _ROWS = 14, 200  # that the page shows
_EPOCH = re.compile(r"^epoch +(\d+)/(\d+)(?:.*  (val .*?)  )?", re.MULTILINE)
_DONE = 0, 3  # the latter with some photos left out


def in_background(*arguments: str, **streams: Any) -> subprocess.Popen[bytes]:
    """Start Python at a low priority, so that the page stays quick."""
    env = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    process = subprocess.Popen([sys.executable, *arguments], env=env, **streams)
    with suppress(psutil.Error):
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    return process


def configs_for(labels: Sequence[Labels]) -> list[str]:
    """The configs that can train on labels like these, the likeliest first."""
    shapes = [shape for own in labels for shape in own.objects]
    kinds = Counter("outline" if x.outlines else "point" if x.is_point else "box" for x in shapes)
    if not shapes:
        readable = [IMAGE_CLASS] if any(own.label for own in labels) else []
    elif kinds["point"] > len(shapes) / 2:
        readable = [POINTS]
    else:
        readable = [OUTLINES, PIXEL_CLASSES] * (kinds["outline"] == len(shapes)) + [BOXES, POINTS]
    tasks = [task for kind in readable for task in tasks_reading(kind)]
    # The recommended configs are named after their tasks.
    return [name for task in tasks for name in shipped() if name.partition("_")[0] == task]


def data_options(workspace: Workspace) -> list[str]:
    """What makes a command read the folder as the app does."""
    column = workspace.source.options.class_column
    return [f"--data.format={workspace.format}", *[f"--data.class_column={column}"] * bool(column)]


class Job:
    """One command, which writes into the next free `runs/<name>-<n>`."""

    def __init__(self, name: str, arguments: Sequence[str], logs: Path) -> None:
        self.folder = next(free_folders(name)).absolute()
        self._log, self._is_stopped = logs / f"{arguments[0]}.log", False
        with self._log.open("wb") as log:
            words = "-m", "lightning_plants", *arguments, f"--out={self.folder}"
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": subprocess.STDOUT}
            self._process = in_background(*words, **streams)

    @property
    def status(self) -> str:
        if (code := self._process.poll()) is None:
            return "stopping" if self._is_stopped else "running"
        return "finished" if code in _DONE else "stopped" if self._is_stopped else "failed"

    @property
    def is_active(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        """Ask it to end. A training saves its checkpoint first."""
        self._is_stopped = self.is_active
        self._process.terminate()

    def describe(self) -> dict[str, Any]:
        """Its status, its last lines, its share of the epochs, and the files that can be opened."""
        status, text = self.status, self._log.read_text("utf-8", "replace")
        done, epochs, scores = (_EPOCH.findall(text) or [(0, 0, "")])[-1]
        files = (
            [self.folder / REPORT] if (self.folder / REPORT).exists() else self.folder.glob("*.csv")
        )
        return {
            "status": status,
            "folder": str(self.folder),
            "lines": text.splitlines()[-_LINES:],
            "epoch": f"Epoch {done} of {epochs}: {scores or 'no scores yet'}"
            if int(epochs)
            else "",
            "share": int(done) / int(epochs) if int(epochs) else None,
            "files": sorted(file.name for file in files) if status == "finished" else [],
        }

    def file(self, name: str) -> Path:
        require(name in self.describe()["files"], f"There is no file {name}.")
        return self.folder / name

    def rows(self, name: str) -> list[list[str]]:
        """The titles and the first rows of one of its tables."""
        with self.file(name).open(encoding="utf-8-sig", newline="") as file:
            return [
                list(map(as_written, row)) for row in itertools.islice(csv.reader(file), _ROWS + 1)
            ]
