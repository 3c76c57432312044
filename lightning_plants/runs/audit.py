"""`lp.audit` and `lp.available`: looking at a folder, and at what is installed."""

from typing import Any

from lightning_plants.configs import shipped
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.registry import DATASETS, REGISTRIES, TASKS
from lightning_plants.core.system.output_folder import PathLike, as_path


def audit(
    root: PathLike,
    task: str | None = None,
    *,
    image_size: int = 320,
    tile: int | None = None,
    **options: Any,
) -> Outcome:
    """Check a folder as `fit` would read it: its format, counts, faults, groups and leaks.

    Args:
        root: The folder, or its `data.yaml`.
        task: By default, what the labels are for.
        image_size: That of the model that you mean to train, to tell whether objects are too small.
        tile: Likewise.
        options: Those of `read_dataset`.
    """
    from lightning_plants.core.tiles import checked_side
    from lightning_plants.datamodules.loading.tiling import note_small_objects
    from lightning_plants.datamodules.options import Options, checked_options
    from lightning_plants.datamodules.reading import DatasetReader
    from lightning_plants.reports.audit import audit_json, audit_text

    reader = DatasetReader(as_path(root), Options(task, **checked_options(options)))
    dataset = reader.finish()
    note_small_objects(dataset, image_size, checked_side(tile, "--data.tile"))
    return Outcome(audit_json(dataset, reader.thumbnails), [audit_text(dataset)])


def available() -> Outcome:
    """List the names of the backbones, necks, heads, data sets, tasks, configs and sweeps."""
    names = {f"{r.kind}s": r.names() for r in (*REGISTRIES.values(), DATASETS, TASKS)}
    names |= {"configs": list(shipped()), "sweeps": list(shipped("sweeps"))}
    shown = names | {"backbones": [*names["backbones"], "timm/<name>"]}
    return Outcome(names, [f"{kind + ':':11}{', '.join(listed)}" for kind, listed in shown.items()])
