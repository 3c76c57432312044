"""The sample as a folder in the user's cache, so that it is read like any other data."""

import json
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from lightning_plants.core.errors import UserError
from lightning_plants.core.files import cache_folder, write_text
from lightning_plants.core.samples import PRETRAIN, SPLITS
from lightning_plants.core.threads import map_ahead
from lightning_plants.datamodules.synthetic.scenes import CLASS_NAMES, Scene, draw_scene

HELD_OUT_SCENES = 120  # for validation, and as many again for the test
_VERSION = 1  # raise it when the generator draws other scenes


def write_labels(scene: Scene, path: Path) -> None:
    """A scene's boxes as a YOLO label file."""
    low, high = np.split(scene.boxes / scene.image.width, 2, axis=1)
    rows = np.column_stack([scene.labels, (low + high) / 2, high - low])
    np.savetxt(path, rows, "%d %.6f %.6f %.6f %.6f")


def _write_scene(root: Path, split: str, index: int) -> None:
    scene, name = draw_scene((SPLITS.index(split), index)), f"{split}{index:05}"
    _save(scene.image, root / split / f"{name}.jpg")
    write_labels(scene, root / split / f"{name}.txt")


def _write_close_up(root: Path, split: str, index: int) -> None:
    species = index % len(CLASS_NAMES)
    scene = draw_scene((SPLITS.index(split), index), species=species)
    _save(scene.image, root / split / CLASS_NAMES[species] / f"{split}{index:05}.jpg")


def _save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=92, subsampling=0)


def sample_folder(train_scenes: int, task: str | None = "detect") -> Path:
    """Synthetic scenes as a YOLO folder, or close-ups in class folders, drawn on first use."""
    is_close = task in ("classify", PRETRAIN)
    root = cache_folder() / f"sample-{_VERSION}-{train_scenes}{'-close-ups' * is_close}"
    write = _write_close_up if is_close else _write_scene
    counts = zip(SPLITS, (train_scenes, HELD_OUT_SCENES, HELD_OUT_SCENES), strict=True)
    whole = root.with_name(f"{root.name}.whole")
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{root}.lock"):
            if not (whole.exists() and any(root.iterdir())):
                whole.unlink(missing_ok=True)
                scenes = [(split, index) for split, count in counts for index in range(count)]
                list(map_ahead(lambda scene: write(root, *scene), scenes, "Drawing the sample"))
                if not is_close:
                    description = {"names": CLASS_NAMES, **{split: split for split in SPLITS}}
                    write_text(root / "data.yaml", json.dumps(description))
                whole.touch()
    except OSError as error:
        raise UserError(
            f"The sample cannot be written to {root} ({error.strerror}). "
            "Set LIGHTNING_PLANTS_CACHE to a folder that can be written to."
        ) from error
    return root
