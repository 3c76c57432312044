"""The sample as a folder in the user's cache, so that it is read like any other data."""

import json
from pathlib import Path

import numpy as np
from filelock import FileLock

from lightning_plants.core.errors import UserError
from lightning_plants.core.files import cache_folder, write_text
from lightning_plants.core.samples import SPLITS
from lightning_plants.core.threads import map_ahead
from lightning_plants.datamodules.synthetic.scenes import CLASS_NAMES, Scene, draw_scene

HELD_OUT_SCENES = 120  # for validation, and as many again for the test
_VERSION = 1  # raise it when the generator draws other scenes


def write_labels(scene: Scene, path: Path) -> None:
    """A scene's boxes as a YOLO label file."""
    low, high = np.split(scene.boxes / scene.image.width, 2, axis=1)
    rows = np.column_stack([scene.labels, (low + high) / 2, high - low])
    np.savetxt(path, rows, "%d %.6f %.6f %.6f %.6f")


def sample_folder(train_scenes: int) -> Path:
    """A YOLO folder of synthetic scenes, drawn on first use."""
    root = cache_folder() / f"sample-{_VERSION}-{train_scenes}"
    counts = train_scenes, HELD_OUT_SCENES, HELD_OUT_SCENES

    def write_scene(seed: tuple[int, int]) -> None:
        scene, split = draw_scene(seed), SPLITS[seed[0]]
        name = f"{split}{seed[1]:05}"
        scene.image.save(root / split / f"{name}.jpg", quality=92, subsampling=0)
        write_labels(scene, root / split / f"{name}.txt")

    try:
        for split in SPLITS:
            (root / split).mkdir(parents=True, exist_ok=True)
        with FileLock(f"{root}.lock"):
            if not (root / "data.yaml").exists():  # written last, so it marks a whole folder
                seeds = [(split, i) for split, count in enumerate(counts) for i in range(count)]
                list(map_ahead(write_scene, seeds, "Drawing the sample"))
                description = {"names": CLASS_NAMES, **{split: split for split in SPLITS}}
                write_text(root / "data.yaml", json.dumps(description))
    except OSError as error:
        raise UserError(
            f"The sample cannot be written to {root} ({error.strerror}). "
            "Set LIGHTNING_PLANTS_CACHE to a folder that can be written to."
        ) from error
    return root
