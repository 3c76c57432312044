"""Small builders that many tests share."""

import csv
import itertools
import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.structures import Targets
from lightning_plants.models.model import Architecture, Model

REPO = Path(__file__).parents[1]
SHARED = REPO.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not there")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")

SMALL = Architecture(
    "vit_tiny_mae",
    "yolo",
    backbone_options={"width": 32, "depth": 2, "num_heads": 2},
    neck_options={"widths": [16, 24, 32]},
)
# Options that make `fit -c mae_yolo` take a second, on the sample or on a folder.
QUICK = [
    "--model.backbone=vit_tiny_mae",
    "--model.backbone_options={width: 32, depth: 1, num_heads: 2}",
    "--model.neck_options={widths: [8, 8, 8]}",
    "--model.pretrained=false",
    "--data.image_size=64",
    "--data.sample_scenes=32",
    "--trainer.max_epochs=2",
]


def small_model(classes=3, size=64, architecture=SMALL):
    return Model(architecture, [f"c{i}" for i in range(classes)], Preprocessing(size))


_NARROW = {
    "resnet": {"width": 8, "depths": [1, 2, 1, 1]},
    "mc_resnet": {"width": 8, "depths": [1, 1, 1, 1]},
    "swin": {"width": 16, "depths": [1, 2, 1, 1], "window": 4, "drop_path_rate": 0},
    "vit": {"width": 32, "depth": 1, "num_heads": 2},
    "gfl": {"depth": 1},
    "agnostic": {"depth": 1, "width": 32},
    "faster_rcnn": {"width": 64, "rois": 24, "train_proposals": 40, "proposals": 30},
    "unet": {"width": 16},
    "points": {"width": 16},
}
_NARROW["agnostic_masks"] = _NARROW["agnostic"] | {"mask_width": 16}
_NARROW["mask_rcnn"] = _NARROW["faster_rcnn"] | {
    "mask_depth": 1,
    "mask_width": 16,
    "mask_detail": 2,
}


def narrow_model(backbone, head, neck=None, size=64, **head_options):
    """Three classes, and the parts' options turned down until a step takes milliseconds."""
    family = next((key for key in ("mc_resnet", "resnet", "swin", "vit") if key in backbone), None)
    options = {} if "/" in backbone else _NARROW.get(family, {})
    levels = {"yolo": 3, "gfl": 3, "agnostic": 1, "agnostic_masks": 1}.get(head, 4)
    necks = {"yolo": {"widths": [8, 16, 16, 24][:levels]}, "fpn": {"width": 24, "norm": True}}
    necks["mc"] = necks["yolo"] | {"width": 16}
    usual = {
        "yolo": "yolo",
        "linear": None,
        "unet": None,
        "points": None,
        "agnostic": "pca",
        "agnostic_masks": "pca",
    }
    used = neck or usual.get(head, "fpn")
    head_options = _NARROW.get(head, {}) | head_options
    parts = Architecture(backbone, head, neck, options, necks.get(used, {}), head_options)
    return small_model(3, size, parts)


def tiny(module, **options):
    """A LightningModule with a ViT of a few thousand weights."""
    parts = {"backbone_options": {"width": 32, "depth": 1, "num_heads": 2}}
    if module.default_head == "yolo":
        parts["neck_options"] = {"widths": [8, 8, 8]}
    return module("vit_tiny_mae", pretrained=False, **parts | options)


def plain_trainer(**options):
    """Lightning's own Trainer, which prints and writes nothing unless it is told to."""
    import lightning

    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    defaults = dict.fromkeys(off, False) | {"accelerator": "cpu", "num_sanity_val_steps": 0}
    return lightning.Trainer(**defaults | options)


def source_files():
    folders = "lightning_plants", "backbones", "heads", "datamodules"
    return sorted({file.resolve() for name in folders for file in (REPO / name).rglob("*.py")})


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def random_boxes(*shape, size=64):
    corner = torch.rand(*shape, 2) * size * 0.8
    return torch.cat([corner, (corner + 1 + torch.rand(*shape, 2) * size / 2).clamp(max=size)], -1)


def random_targets(batch, slots, classes=3, size=64):
    return Targets(
        random_boxes(batch, slots, size=size),
        torch.randint(classes, (batch, slots)),
        torch.rand(batch, slots) < 0.7,
    )


def full_targets(batch, slots, height, width):
    """Random truth of every kind, for three classes."""
    return random_targets(batch, slots, size=min(height, width))._replace(
        instances=torch.randint(slots + 1, (batch, height, width)),
        semantic=torch.tensor([0, 1, 2, 255], dtype=torch.uint8)[
            torch.randint(4, (batch, height, width))
        ],
        classes=torch.rand(batch, 3).softmax(1),
        values=torch.rand(batch, 1),
    )


def noise(seed, size=(80, 60)):
    """A picture that is like no other seed's."""
    cells = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return Image.fromarray(cells).resize(size)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def yolo_folder(root, counts=(("train", 6), ("val", 3)), names="[weed, crop]"):
    """80x60 photos, each with a weed at (10, 15, 30, 45) and a crop at (40, 6, 72, 18)."""
    seed = 0
    for split, count in counts:
        for letter in "abcdefghijklmnopqrstuvwxyz"[:count]:
            seed += 1
            write(root / "images" / split / f"{letter}.jpg", noise(seed))
            rows = "0 0.25 0.5 0.25 0.5\n1 0.7 0.2 0.4 0.2\n"
            write(root / "labels" / split / f"{letter}.txt", rows)
    splits = "".join(f"{split}: images/{split}\n" for split, _ in counts if split)
    write(root / "data.yaml", f"{splits}names: {names}\n")
    return root


def class_folders(root, each, names=("fern", "moss", "rush"), first_seed=0):
    """Photos called plant<n>_<letter>, three to a plant."""
    for seed, (name, index) in enumerate(itertools.product(names, range(each)), first_seed):
        write(root / name / f"plant{index // 3}_{'abc'[index % 3]}.jpg", noise(seed))
    return root


def table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def blocks(page, language):
    """A page's code blocks."""
    text = (REPO / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def python(*args, **options):
    """Run a fresh interpreter, and return its standard output."""
    done = subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def serving(*args, **options):
    """`lightning app` on a free port: its link, and its process."""
    command = [sys.executable, "-m", "lightning_plants", "app", "--port=0", *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            yield server.stdout.readline().split()[1], server
        finally:
            server.kill()


def snapshot(root):
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def labelled_folder(root, kind):
    """Three 80x60 photos with two boxes each, and fields that we do not understand."""
    boxes = [("weed", [10, 15, 30, 45]), ("crop", [40, 6, 72, 18])]
    images, annotations = [], []
    for number, stem in enumerate("abc", 1):
        write(root / f"{stem}.jpg", noise(number))
        if kind == "yolo":
            write(
                root / "data.yaml", "nc: 2  # two\nnames:\n  0: weed\n  1: crop  # sown\nmine: 1\n"
            )
            rows = "# by Ann\r\n0 0.25 0.5 0.25 0.5 0.9  # hard\r\n1 0.70 0.2 0.4 0.2"
            write(root / f"{stem}.txt", rows)
        elif kind == "voc":
            nodes = "".join(
                f"  <object>\n    <name>{name}</name><difficult>1</difficult><pose/>\n    <bndbox>"
                + "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*box)
                + "</bndbox>\n  </object>\n"
                for name, box in boxes
            )
            head = '<?xml version="1.0"?>\n<annotation verified="yes">\n  <!-- <object> -->\n'
            write(root / f"{stem}.xml", f"{head}{nodes}</annotation>\n")
        elif kind == "labelme":
            shapes = [
                {
                    "label": name,
                    "points": [box[:2], box[2:]],
                    "group_id": 7,
                    "shape_type": "rectangle",
                }
                for name, box in boxes
            ]
            shapes.append({"label": "stem", "points": [[1, 2]], "shape_type": "point"})
            write(root / f"{stem}.json", json.dumps({"shapes": shapes, "mine": "é"}, indent=2))
        images.append({"id": number, "file_name": f"{stem}.jpg", "width": 80, "height": 60})
        annotations += [
            {"id": 2 * number + i, "image_id": number, "category_id": i + 1, "attributes": {"a": 1}}
            | {"bbox": [x, y, X - x, Y - y], "area": (X - x) * (Y - y)}
            for i, (_, (x, y, X, Y)) in enumerate(boxes)
        ]
    if kind == "coco":
        categories = [{"id": 1, "name": "weed"}, {"id": 2, "name": "crop"}]
        content = {"images": images, "annotations": annotations, "categories": categories}
        write(root / "instances.json", json.dumps(content, indent=1))
    return root


def objects(dataset, name):
    """One image's objects, as (class, rounded box)."""
    (sample,) = (sample for sample in dataset.samples if sample.name == name)
    boxes = sample.boxes.round().astype(int).tolist()
    return [(dataset.class_names[i], box) for i, box in zip(sample.labels, boxes, strict=True)]


def splits(dataset):
    return {sample.name: sample.split for sample in dataset.samples}


def said(dataset):
    return "\n".join(dataset.warnings)


def save_turned(path, upright, orientation=6):
    """Store a photo on its side with an EXIF tag, as phones do."""
    turns = {5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}
    stored, exif = upright.transpose(Image.Transpose[turns[orientation]]), Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    stored.save(path, exif=exif)
    return stored


def drawn_shape(outline, size):
    """(height, width) bool: the pixels whose centres lie inside an outline."""
    from matplotlib.path import Path as Polygon

    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    near = (x > outline[:, 0].min()) & (x < outline[:, 0].max())
    near &= (y > outline[:, 1].min()) & (y < outline[:, 1].max())
    near[near] = Polygon(outline[:: 1 + len(outline) // 400]).contains_points(
        np.c_[x[near], y[near]]
    )
    return near
