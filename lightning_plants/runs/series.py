"""A folder of runs on one data set, each in a process of its own: for `crossval` and `sweep`."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning_plants.cli import options
from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.system.files import write_text
from lightning_plants.runs.training import resuming
from lightning_plants.runs.training.devices import launched_job
from lightning_plants.training import run_folder as files

if TYPE_CHECKING:
    from lightning_plants.runs.training.settings import Settings

PLAN = "plan.json"


def refuse_launchers(command: str) -> None:
    require(
        not launched_job(),
        f"{command} starts its own processes. Run it once, without torchrun or srun, and give "
        "--trainer.devices for the GPUs of that node.",
    )


def read_data(settings: "Settings") -> dict[str, Any]:
    """Decode the images, once for every run, and return the record by which a change shows."""
    from lightning_plants.runs import summary

    data = settings.datamodule
    if data.root is None:
        print(summary.SAMPLE_NOTICE)
    data.set_task(settings.model.kind)
    _ = data.pixels
    return resuming.data_record(data.reader.dataset)


def claim(
    out: Path | None, name: str, command: str, config: str, plan: dict[str, Any], last: str
) -> files.RunFolder:
    """A new folder, or the one in which this same job was begun. `last` marks a finished one."""
    from lightning_plants.datamodules.checksums import describe_change

    plan = json.loads(json.dumps(plan))

    def change(path: Path) -> str:
        try:
            before = json.loads((path / PLAN).read_bytes())
            images = describe_change(before["images"], plan["images"], "changed")
        except (OSError, ValueError, KeyError, TypeError):
            return "another command"
        settings = resuming.changed_settings(path, config, with_root=True)
        others = [key for key in plan if before.get(key) != plan[key]]
        if settings or images:
            return (
                f"other settings: {comma_list(settings, 5)}"
                if settings
                else f"other data ({images})"
            )
        return f"other {' and '.join(others)}" * bool(others)

    if out and (out / PLAN).is_file():
        what = change(out)
        require(not what, f"{out} was begun with {what}. Give the same to go on, or another --out.")
        return files.RunFolder(out)
    for path in () if out else files.numbered_runs(name):
        if not (path / last).exists() and not change(path):
            return files.RunFolder(path)
    folder = files.RunFolder(files.RunFolder.claim(out, name))
    options.mark_results(folder.path, command)
    write_text(folder.path / files.CONFIG, config)
    folder.write_json(PLAN, plan)
    return folder


def fit(run: Path, title: str, arguments: list[str]) -> int:
    """Train or resume one run, and return its exit code. A signal ends the whole series."""
    is_finished = (run / files.METRICS).is_file()
    print(f"\n{title}{' is finished already.' * is_finished}", flush=True)
    code = 0 if is_finished else call(["fit", *arguments, f"--out={run}", "--resume"])
    if code in (130, 143):
        print(f"{title} has stopped. The same command goes on from there.", file=sys.stderr)
        raise SystemExit(code)
    return code


def call(arguments: list[str]) -> int:
    """Ctrl-C reaches the run by itself, and SIGTERM is passed on. It is given time to save."""
    with subprocess.Popen([sys.executable, "-m", "lightning_plants", *arguments]) as child:
        received = []

        def note(number: int, _: Any) -> None:
            received.append(number)
            if number == signal.SIGTERM:
                child.terminate()

        before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
        code = child.wait()
        for number, handler in before.items():
            signal.signal(number, handler)
    return 128 + received[0] if received else code
