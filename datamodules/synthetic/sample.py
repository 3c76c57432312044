"""The sample as a folder in the user's cache, so that it is read like any other data."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock
from PIL import Image

from lightning_plants.core import labels as kinds
from lightning_plants.core.errors import UserError
from lightning_plants.core.samples import SPLITS
from lightning_plants.core.system.files import cache_folder, write_text
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.core.tables import write_csv
from lightning_plants.datamodules.formats import writing
from lightning_plants.datamodules.formats.records import Thing
from lightning_plants.datamodules.shapes import encode_runs
from lightning_plants.datamodules.synthetic.scenes import CLASS_NAMES, Scene, draw_scene
from lightning_plants.datamodules.synthetic.walls import draw_wall

Subject = Literal["plants", "wall"]

HELD_OUT_SCENES = 120  # for validation, and as many again for the test
_VERSION = 2  # raise it when the generator draws other scenes


def write_labels(scene: Scene, path: Path) -> None:
    """A scene's boxes as a YOLO label file."""
    low, high = np.split(scene.boxes / scene.image.width, 2, axis=1)
    rows = np.column_stack([scene.labels, (low + high) / 2, high - low])
    np.savetxt(path, rows, "%d %.6f %.6f %.6f %.6f")


def _save(image: Image.Image, folder: Path, seed: tuple[int, int]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    image.save(path := folder / f"{SPLITS[seed[0]]}{seed[1]:05}.jpg", quality=92, subsampling=0)
    return path


def _boxes(folder: Path, seed: tuple[int, int]) -> None:
    scene = draw_scene(seed)
    write_labels(scene, _save(scene.image, folder, seed).with_suffix(".txt"))


def _close_up(folder: Path, seed: tuple[int, int]) -> None:
    species = seed[1] % len(CLASS_NAMES)
    _save(draw_scene(seed, species=species).image, folder / CLASS_NAMES[species], seed)


def _outlines(folder: Path, seed: tuple[int, int]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A scene's entries in a COCO file."""
    scene, number = draw_scene(seed), seed[0] * 10**7 + seed[1]
    name = f"{folder.name}/{_save(scene.image, folder, seed).name}"
    objects = [
        {
            "image_id": number,
            "category_id": int(label) + 1,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "segmentation": encode_runs(scene.instances == index + 1),
        }
        for index, (label, (x1, y1, x2, y2)) in enumerate(
            zip(scene.labels, scene.boxes.tolist(), strict=True)
        )
    ]
    side = scene.image.width
    return {"id": number, "file_name": name, "width": side, "height": side}, objects


def _cover(folder: Path, seed: tuple[int, int]) -> tuple[str, float]:
    """Draw a scene, and return its row in a table of the ground that plants cover."""
    scene = draw_scene(seed)
    name = f"{folder.name}/{_save(scene.image, folder, seed).name}"
    return name, round(100 * float((scene.instances > 0).mean()), 2)


def _wall(folder: Path, seed: tuple[int, int]) -> None:
    """Every third frame is blurred. All have LabelImg's boxes, the clear ones LabelMe's outline."""
    blurred = seed[1] % 3 == 2
    wall = draw_wall(seed, blurred=blurred)
    path = _save(wall.image, folder / ("blurry" if blurred else "clear"), seed)
    dry = [Thing("dry", box) for box in wall.dry_boxes.tolist()]
    path.with_suffix(".xml").write_text(
        writing.xml_text(writing.voc_document(path.name, wall.image.size, dry))
    )
    if not blurred:
        outline = [Thing.outlined("greenery", [wall.greenery])]
        path.with_suffix(".json").write_text(
            json.dumps(writing.labelme_document(path.name, wall.image.size, outline))
        )


_WRITERS: dict[kinds.LabelKind, Callable[[Path, tuple[int, int]], Any]] = {
    kinds.BOXES: _boxes,
    kinds.POINTS: _boxes,
    kinds.OUTLINES: _outlines,
    kinds.PIXEL_CLASSES: _outlines,
    kinds.IMAGE_CLASS: _close_up,
    kinds.IMAGE_VALUE: _cover,
    kinds.NO_LABELS: _close_up,
}


def _draw(root: Path, write: Callable[[Path, tuple[int, int]], Any], *counts: int) -> None:
    seeds = [(split, index) for split, count in enumerate(counts) for index in range(count)]
    entries = list(map_ahead(lambda s: write(root / SPLITS[s[0]], s), seeds, "Drawing the sample"))
    if write is _boxes:
        write_text(root / "data.yaml", json.dumps({"names": CLASS_NAMES, **{s: s for s in SPLITS}}))
    elif write is _cover:
        write_csv(root / "cover.csv", [("image", "cover_percent"), *entries])
    elif write is _outlines:
        objects = (entry for _, annotations in entries for entry in annotations)
        content = {
            "images": [image for image, _ in entries],
            "annotations": [{"id": number, **entry} for number, entry in enumerate(objects, 1)],
            "categories": [{"id": i, "name": name} for i, name in enumerate(CLASS_NAMES, 1)],
        }
        write_text(root / "instances.json", json.dumps(content))


def sample_num_classes(labels: kinds.LabelKind, subject: Subject) -> int:
    """How many classes the sample has, without drawing it."""
    if labels == kinds.IMAGE_VALUE:
        return 1
    of_wall = 2 if labels == kinds.IMAGE_CLASS else 1
    return (len(CLASS_NAMES) if subject == "plants" else of_wall) + labels.has_background


def sample_folder(
    train_scenes: int,
    labels: kinds.LabelKind = kinds.BOXES,
    subject: Subject = "plants",
    held_out: int | None = None,
) -> Path:
    """A folder of synthetic images with this kind of label, drawn on first use.

    `held_out` scenes are for validation, and as many for the test; by default `HELD_OUT_SCENES`.
    """
    write = _wall if subject == "wall" else _WRITERS[labels]
    scenes = f"{train_scenes}-{held_out}" if held_out else train_scenes
    root = cache_folder() / f"sample-{_VERSION}-{scenes}{write.__name__}"
    whole = root.with_name(f"{root.name}.whole")
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{root}.lock"):
            if not (whole.exists() and any(root.iterdir())):
                whole.unlink(missing_ok=True)
                _draw(root, write, train_scenes, *[held_out or HELD_OUT_SCENES] * 2)
                whole.touch()
    except OSError as error:
        raise UserError(
            f"The sample cannot be written to {root} ({error.strerror}). "
            "Set LIGHTNING_PLANTS_CACHE to a folder that can be written to."
        ) from error
    return root
