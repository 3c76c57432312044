"""Which images an earlier run has trained on."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

import yaml

from lightning_plants.core.samples import Dataset
from lightning_plants.training.run_folder import CONFIG, SPLIT


def trained_on(model: Path, files: Sequence[Path]) -> set[Path]:
    """Those among the files. Each is known by its name and size, and so also in a copied folder."""
    run, names, seen = model.parent if model.is_file() else model, {f.name for f in files}, set()
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, yaml.YAMLError):
        root = yaml.safe_load((run / CONFIG).read_bytes())["data"]["init_args"]["root"]
        folder = Path(root).parent if Path(root).is_file() else Path(root)
        for name in json.loads((run / SPLIT).read_bytes())["train"]:
            if (path := folder / name).name in names and path.is_file():
                seen.add((path.name, path.stat().st_size))
    return {f for f in files if seen and f.is_file() and (f.name, f.stat().st_size) in seen}


def mark_seen_images(weights: Path, dataset: Dataset) -> None:
    """Count held-out ones as related to training, so that scores are also given without them."""
    held_out = [sample for sample in dataset.samples if sample.split in ("val", "test")]
    seen, run = (
        trained_on(weights, [s.path for s in held_out]),
        weights.parent if weights.is_file() else weights,
    )
    for sample in held_out:
        if sample.path in seen:
            sample.related_to_train = True
            note = f"Held-out images trained {run}, so scores are also given without them"
            dataset.notes.setdefault(note, []).append(sample.name)
