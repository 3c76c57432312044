"""A folder of runs on one data set, each in a process of its own: for `crossval` and `sweep`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lightning_plants.core.errors import UserError, comma_list, require
from lightning_plants.core.messages import say
from lightning_plants.core.run_folder import CONFIG, RunFolder
from lightning_plants.core.system.files import write_text
from lightning_plants.core.system.output_folder import OutputFolder, PathLike, numbered_folders
from lightning_plants.datamodules.checksums import changes_since, data_record
from lightning_plants.runs import summary
from lightning_plants.runs.processes import fit_in_process
from lightning_plants.runs.training.devices import launched_job
from lightning_plants.runs.training.resuming import changed_settings

if TYPE_CHECKING:
    from lightning_plants.datamodules.reading import DatasetReader
    from lightning_plants.runs.training.settings import Settings

PLAN = "plan.json"


def refuse_launchers(command: str) -> None:
    require(
        not launched_job(),
        f"{command} starts its own processes. Run it once, without torchrun or srun, and give "
        "--trainer.devices for the GPUs of that node.",
    )


def read_data(settings: Settings) -> DatasetReader:
    """Check and decode the images, once for every run."""
    data = settings.datamodule
    if data.root is None:
        say(summary.SAMPLE_NOTICE)
    data.prepare_for(settings.model.task)
    _ = data.pixels
    data.reader.check()
    return data.reader


def claim(
    out: PathLike | None,
    name: str,
    result: str,
    settings: Settings,
    command: str,
    plan: dict[str, Any],
) -> OutputFolder:
    """A new folder, or the one in which this same job was begun. `result` marks a finished one."""
    plan = json.loads(json.dumps(plan))
    config = settings.dump()
    dataset = settings.datamodule.reader.dataset

    def change(folder: RunFolder) -> str:
        try:
            images = changes_since(before := folder.read_json(PLAN), dataset)
        except UserError, KeyError, TypeError:
            return "another command"
        if changed := changed_settings(folder, config, with_root=True):
            return f"other settings: {comma_list(changed, 5)}"
        if images:
            return f"other data ({images})"
        return " and ".join(f"other {key}" for key in plan if before.get(key) != plan[key])

    if out and (folder := RunFolder(out)).has(PLAN):
        what = change(folder)
        require(not what, f"{out} was begun with {what}. Give the same to go on, or another --out.")
        return folder
    for folder in map(RunFolder, () if out else numbered_folders(f"{name}-{command}")):
        if not folder.has(result) and not change(folder):
            return folder
    new = OutputFolder.claim(out, f"{name}-{command}")
    new.mark(command)
    write_text(new.path / CONFIG, config)
    new.write_json(PLAN, data_record(dataset) | plan)
    return new


def train(run: RunFolder, title: str, arguments: Sequence[str]) -> bool:
    """Train or resume one run, and say whether it finished. A signal ends the whole series."""
    say(f"\n{title} is finished already." if run.is_finished else f"\n{title}")
    return run.is_finished or fit_in_process(run, arguments) == 0
