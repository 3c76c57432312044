"""`--resume`: which run it means, and whether that is still the same job. It needs no torch."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from lightning_plants.core.errors import UserError, comma_list, require
from lightning_plants.training import run_folder as files

if TYPE_CHECKING:
    from lightning_plants.core.samples import Dataset

# Settings that say where and how fast a run goes, and not what it learns. The data's own marks
# stand for its paths, and the checkpoint's weights for those that it started from.
_FREE = re.compile(
    r"format_version|data\.(root|split_file|cache|cache_gb|download|area_limits)"
    r"|model\.(capture|compile|checkpoint_activations|log_photos)"
    r"|trainer\.(?!max_epochs|max_steps|accumulate_|limit_train|gradient_clip|overfit).*"
)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if key == "init_args" or (isinstance(value, dict) and not prefix):
            yield from _flat(value, prefix or f"{key}.")
        else:
            yield prefix + key, value


def changed_settings(run: Path, config: str, with_root: bool = False) -> list[str]:
    """What `config` sets otherwise than the run did. Settings newer than the run do not count."""
    try:
        before = dict(_flat(yaml.safe_load((run / files.CONFIG).read_bytes())))
    except (OSError, yaml.YAMLError, AttributeError):
        return [f"its {files.CONFIG} cannot be read"]
    return [
        f"{name} was {before[name]}, and is now {value}"
        for name, value in _flat(yaml.safe_load(config))
        if before.get(name, value) != value
        and (not _FREE.fullmatch(name) or (with_root and name == "data.root"))
    ]


def has_work(run: Path) -> bool:
    return any((run / name).is_file() for name in (files.CHECKPOINT, files.METRICS, files.MODEL))


def find_run(out: Path | None, name: str, config: str) -> Path | None:
    """The begun run at `out`; or else the latest under runs/ that has these settings."""
    if out:
        return out if files.is_run(out) else None
    same = (run for run in files.numbered_runs(name) if not changed_settings(run, config, True))
    return next(same, None)


def data_record(dataset: "Dataset") -> dict[str, Any]:
    from lightning_plants.core.samples import not_excluded
    from lightning_plants.datamodules.checksums import marks_of

    return {"classes": dataset.class_names, "images": marks_of(not_excluded(dataset.samples))}


def check_same_job(run: Path, config: str, dataset: "Dataset") -> None:
    """Refuse other settings, images, labels or splits, by name."""
    from lightning_plants.core.samples import not_excluded
    from lightning_plants.datamodules.checksums import describe_change

    way_out = "Put that back to resume, or start a new run with another --out."
    changes = changed_settings(run, config)
    require(
        not changes, f"{run} was begun with other settings: {comma_list(changes, 5)}. {way_out}"
    )
    now = data_record(dataset)
    try:
        splits = json.loads((run / files.SPLIT).read_bytes())
        # A run of release 0.1 has its split alone to go by.
        before = json.loads((run / files.DATA).read_bytes()) if (run / files.DATA).exists() else now
        split_of = {name: split for split, names in splits.items() for name in names}
        classes, images = before["classes"], before["images"]
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise UserError(
            f"The run folder {run} is damaged ({error}). Give another --out."
        ) from error
    change = (
        f"the classes were {comma_list(classes)}" * (classes != now["classes"])
        or describe_change(images, now["images"], "changed, or labelled otherwise")
        or describe_change(
            split_of, {s.name: s.split for s in not_excluded(dataset.samples)}, "in another split"
        )
    )
    require(not change, f"{run} was begun with other data ({change}). {way_out}")
