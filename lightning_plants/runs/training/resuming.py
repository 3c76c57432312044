"""Resuming: which run is meant, and whether that is still the same job. It needs no torch."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import yaml

from lightning_plants.core.errors import UserError, comma_list, require
from lightning_plants.core.run_folder import CHECKSUMS, CONFIG, RunFolder
from lightning_plants.core.samples import Dataset, not_excluded
from lightning_plants.core.system.output_folder import PathLike, numbered_folders
from lightning_plants.datamodules.checksums import changes_since, describe_change

# Settings that say where and how fast a run goes, and not what it learns. The data's checksums
# stand for its paths, and the checkpoint's weights for those that it started from.
_FREE = re.compile(
    r"format_version|data\.(root|split_file|cache|cache_gb|download|area_limits)"
    r"|model\.(capture|compile|checkpoint_activations|log_photos|metrics)"
    r"|trainer\.(?!max_epochs|max_steps|accumulate_|limit_train|gradient_clip|overfit).*"
)


def flat_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A config's settings under the names of their options, such as `model.lr`."""
    for key, value in settings.items():
        if key == "init_args" or (isinstance(value, dict) and not prefix):
            yield from flat_settings(value, prefix or f"{key}.")
        else:
            yield prefix + key, value


def changed_settings(
    run: RunFolder, config: str, with_root: bool = False, is_resolved: bool = True
) -> list[str]:
    """What `config` sets otherwise than the run did. Settings newer than the run do not count.

    Nor, unless it `is_resolved`, do those that it leaves to the data.
    """
    try:
        before = dict(flat_settings(run.config))
    except UserError:
        return [f"its {CONFIG} cannot be read"]
    return [
        f"{name} was {before[name]}, and is now {value}"
        for name, value in flat_settings(yaml.safe_load(config))
        if before.get(name, value) != value
        and (is_resolved or value not in (None, "auto"))
        and (not _FREE.fullmatch(name) or (with_root and name == "data.root"))
    ]


def find_run(
    out: PathLike | None, name: str, config: str, is_resolved: bool = True
) -> RunFolder | None:
    """The begun run at `out`; or else the latest under runs/ that has these settings."""
    if out:
        return RunFolder(out) if RunFolder(out).is_begun else None
    runs = map(RunFolder, numbered_folders(name))
    return next((run for run in runs if not changed_settings(run, config, True, is_resolved)), None)


def stored_split(run: RunFolder | None) -> dict[str, str]:
    """Each image's side in a run that is resumed or repeated, however a split is drawn today."""
    with suppress(UserError, TypeError):  # `check_same_job` names any damage
        return run.side_by_name if run else {}
    return {}


def check_same_job(run: RunFolder, config: str, dataset: Dataset) -> None:
    """Refuse other settings, images, labels or splits, by name."""
    way_out = "Put that back to resume, or start a new run with another --out."
    changes = changed_settings(run, config)
    require(
        not changes, f"{run} was begun with other settings: {comma_list(changes, 5)}. {way_out}"
    )
    try:
        # A run of release 0.1 has its split alone to go by.
        change = changes_since(run.read_json(CHECKSUMS), dataset) if run.has(CHECKSUMS) else ""
        before = run.side_by_name
    except (KeyError, AttributeError, TypeError) as error:
        raise UserError(
            f"The run folder {run} is damaged ({error}). Give another --out."
        ) from error
    now = {sample.name: sample.split for sample in not_excluded(dataset.samples)}
    change = change or describe_change(before, now, "in another split")
    require(not change, f"{run} was begun with other data ({change}). {way_out}")
