"""What the benchmarks share: running each side in a process of its own, and the machine."""

import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.metadata import version
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from PIL import Image

import lightning_plants as lp
from lightning_plants.configs import shipped
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.run_folder import RunFolder, read_config
from lightning_plants.core.samples import Dataset
from lightning_plants.core.system.hardware import default_device, has_bf16
from lightning_plants.core.system.threads import cores
from lightning_plants.datamodules.formats.records import Thing
from lightning_plants.datamodules.formats.writing import yolo_line
from lightning_plants.datamodules.synthetic.sample import write_labels
from lightning_plants.datamodules.synthetic.scenes import CLASS_NAMES, draw_scene
from lightning_plants.inference.profiling import size_of
from lightning_plants.models.model import Architecture, Model

# With the YOLO neck and head, this has the MACs of Ultralytics' YOLOv5s.
EQUAL_BACKBONE = "timm/resnet10t"


def describe_machine(*packages: str) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next((x.partition(": ")[2] for x in lines if "model name" in x), platform.processor())
    device = torch.cuda.get_device_name() if default_device().type == "cuda" else "no GPU"
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", *packages))
    native = "native" if has_bf16("cpu") else "no"
    return f"{cpu}, {cores()} cores, {native} bf16; {device}; {versions}"


def environment(scratch: Path) -> dict[str, str]:
    """A run's environment: a cache of its own, and W&B as for a user who is not logged in."""
    return os.environ | {"LIGHTNING_PLANTS_CACHE": str(scratch / "cache"), "WANDB_MODE": "offline"}


def as_options(**settings: Any) -> list[str]:
    """Settings as command-line options. A `__` in a name becomes a dot."""
    return [f"--{name.replace('__', '.')}={value}" for name, value in settings.items()]


def fit_arguments(root: Path, out: Path, **settings: Any) -> list[str]:
    """The arguments of `lightning fit` for MAE-YOLO, from scratch."""
    options = as_options(**settings, model__pretrained=False, data__root=root, out=out)
    return ["fit", "-c", "mae_yolo", *options]


class Figure(NamedTuple):
    """One measurement, ours beside the peer's."""

    title: str
    value: float
    peer_value: float
    kind: str = "more"  # "more" or "less", whichever is better; or "points", for scores

    @property
    def gain(self) -> float:
        if self.kind == "points":
            return 100 * (self.value - self.peer_value)
        return self.value / self.peer_value if self.kind == "more" else self.peer_value / self.value

    @property
    def gain_title(self) -> str:
        return "points higher:" if self.kind == "points" else "times as fast:"


def _run(*command: Any, env: dict[str, str] | None = None) -> str:
    done = subprocess.run([sys.executable, *command], env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout


def lightning(*arguments: Any, env: dict[str, str] | None = None) -> str:
    """Run a command in a process of its own, and return what it prints."""
    return _run("-m", "lightning_plants", *arguments, env=env)


def seconds_of(*command: Any) -> float:
    """Run any program, and return its seconds."""
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def watched(*arguments: Any) -> tuple[float, int]:
    """Run a command, and return its seconds and its peak memory in bytes. It needs Linux."""
    started, command = time.perf_counter(), [sys.executable, "-m", "lightning_plants", *arguments]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            match = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())
            peak = int(match[1]) << 10 if match else peak
            time.sleep(0.05)
    if child.returncode:
        raise SystemExit(child.returncode)
    return time.perf_counter() - started, peak


class Run(NamedTuple):
    """The results of one `lightning fit`."""

    metrics: dict[str, Any]
    epochs: list[dict[str, float]]  # the rows of metrics.csv

    @property
    def steady_rate(self) -> float:
        return steady_rate(self.epochs, "train/images_per_second")


def steady_rate(epochs: list[dict[str, float]], key: str = "images_per_second") -> float:
    """The median after the first epoch, in which both sides warm up."""
    return statistics.median(epoch[key] for epoch in epochs[1:])


def fit(config: str, *options: str, out: Path | None = None, **settings: Any) -> Run:
    """Run `lightning fit` with a cold cache."""
    with tempfile.TemporaryDirectory() as name:
        run = out or Path(name, "run")
        lightning(
            "fit",
            "-c",
            config,
            *as_options(**settings, out=run),
            *options,
            env=environment(Path(name)),
        )
        return Run(json.loads((run / "metrics.json").read_text()), RunFolder(run).history_rows())


def short_run(steps: int) -> dict[str, int]:
    """Settings of `fit` for three epochs of so many steps, which give a steady rate."""
    short = {"max_epochs": 3, "limit_train_batches": steps, "limit_val_batches": 1}
    return {f"trainer__{name}": value for name, value in short.items()}


def equal_model(class_names: list[str], size: int) -> Model:
    """An untrained detector with the MACs of YOLOv5s."""
    return Model(Architecture(EQUAL_BACKBONE, "yolo"), class_names, Preprocessing(size)).eval()


def fast_model(class_names: list[str], size: int) -> Model:
    """An untrained `detect_fast` that finds nothing, as the untrained peers do."""
    settings = read_config(shipped()["detect_fast"])["model"]["init_args"] | {"pretrained": False}
    model = lp.Detector(**settings, classes=class_names, image_size=size).model
    # With some random weights, thousands of cells would pass for objects.
    model.get_parameter("head.classes.weight").data.zero_()
    return model


def check_equal_macs(model: Model, peer_macs: int) -> None:
    macs = size_of(model)["macs"]
    print(f"GMACs: ours {macs / 1e9:.2f}, the peer's {peer_macs / 1e9:.2f}")
    if abs(macs / peer_macs - 1) > 0.1:
        raise SystemExit("The two models' MACs differ by more than 10%.")


def train_equal_model(root: Path, size: int, batch: int, epochs: int, *options: str) -> Run:
    """Train the detector that has YOLOv5s' MACs, on whole images."""
    return fit(
        "mae_yolo",
        *options,
        data__root=root,
        model__backbone=EQUAL_BACKBONE,
        model__pretrained=False,
        data__image_size=size,
        data__batch_size=batch,
        trainer__max_epochs=epochs,
    )


def run_peer(job: str, home: Path, **options: Any) -> dict[str, Any]:
    """Run one of `benchmarks.peer`'s jobs, with its files in `home`."""
    home.mkdir(parents=True, exist_ok=True)
    _run("-m", "benchmarks.peer", job, str(home), str(time.time()), json.dumps(options))
    return json.loads((home / f"{job}.json").read_text())


def train_peer(
    dataset: Dataset, home: Path, model: str = "yolov5s.yaml", scored: bool = False, **options: Any
) -> dict[str, Any]:
    """Train Ultralytics on a YOLO copy of our split, with each photo named by its index."""
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (home / "data" / kind / split).mkdir(parents=True)
        for place, sample in enumerate(dataset.subset(split)):
            shutil.copy(sample.path, home / f"data/images/{split}/{place}{sample.path.suffix}")
            things = (Thing("_", box) for box in sample.boxes.tolist())
            lines = map(yolo_line, things, sample.labels.tolist(), repeat(sample.size))
            (home / f"data/labels/{split}/{place}.txt").write_text("\n".join(lines))
    folders = {"path": str(home / "data"), "train": "images/train", "val": "images/val"}
    (data := home / "data/data.yaml").write_text(
        yaml.safe_dump(folders | {"names": dataset.class_names})
    )
    return run_peer("train", home, model=model, scored=scored, data=str(data), **options)


def _write_scene(root: Path, size: tuple[int, int], split: str, index: int) -> None:
    scene = draw_scene((len(split), index), min(512, *size))
    image, name = scene.image.resize(size), f"{split}/{split}{index:06}"
    if min(size) > 512:
        image = Image.fromarray((np.asarray(image) + _grain(size)).clip(0, 255).astype(np.uint8))
    image.save(root / f"images/{name}.jpg", quality=92)
    write_labels(scene, root / f"labels/{name}.txt")


@cache
def _grain(size: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(0).normal(0, 5, (size[1], size[0], 1)).astype(np.int16)


def write_synthetic_folder(root: Path, counts: dict[str, int], size: tuple[int, int]) -> None:
    """A YOLO folder of synthetic JPEGs. Large ones get grain, for a camera's file size."""
    with ProcessPoolExecutor() as pool:
        for split, count in counts.items():
            for kind in ("images", "labels"):
                (root / kind / split).mkdir(parents=True)
            list(pool.map(partial(_write_scene, root, size, split), range(count), chunksize=16))
    folders = {split: f"images/{split}" for split in counts}
    (root / "data.yaml").write_text(yaml.safe_dump({**folders, "names": list(CLASS_NAMES)}))
