"""What the run that `--model.weights` names has already seen of this run's held-out images."""

import contextlib
import json
from pathlib import Path

import yaml

from lightning_plants.core.samples import Dataset
from lightning_plants.training.run_folder import CONFIG, SPLIT


def mark_seen_images(weights: Path, dataset: Dataset) -> None:
    """Count them as related to training, so that scores are also given without them.

    A file is known by its name and size, and so also in a copy of its folder.
    """
    run = weights.parent if weights.is_file() else weights
    held_out = [sample for sample in dataset.samples if sample.split in ("val", "test")]
    names = {sample.path.name for sample in held_out}
    seen = set()
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, yaml.YAMLError):
        root = yaml.safe_load((run / CONFIG).read_bytes())["data"]["init_args"]["root"]
        folder = Path(root).parent if Path(root).is_file() else Path(root)
        for name in json.loads((run / SPLIT).read_bytes())["train"]:
            if (path := folder / name).name in names and path.is_file():
                seen.add((path.name, path.stat().st_size))
    for sample in held_out:
        if (sample.path.name, sample.stamp[0]) in seen:
            sample.related_to_train = True
            note = f"Held-out images trained {run}, so scores are also given without them"
            dataset.notes.setdefault(note, []).append(sample.name)
