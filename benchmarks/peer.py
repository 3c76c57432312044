"""Ultralytics, offline and with every core. `common.run_peer` runs a job in a process of its own.

It imports nothing of ours, so that its start-up is its own.
"""

import csv
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

SCORED_EVERY = 10  # epochs


def train(home: Path, launched: float, model: str, scored: bool, **options: Any) -> dict[str, Any]:
    """Train, and return each epoch's speed.

    If `scored`, the result also has some epochs' detections, made after the clock has stopped.
    """
    import torch
    import ultralytics

    on_gpu, epochs, started = torch.cuda.is_available(), [], []

    def clock() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.time()

    def before_epoch(_: Any) -> None:
        use_every_core()
        started.append(clock())

    def after_training_pass(trainer: Any) -> None:
        images = len(trainer.train_loader.dataset)
        epochs.append({"images_per_second": images / (clock() - started[-1])})

    def keep_weights(trainer: Any) -> None:
        if scored and len(epochs) % SCORED_EVERY == 0:
            shutil.copy(trainer.last, home / f"{len(epochs)}.pt")

    peer = ultralytics.YOLO(model)
    peer.add_callback("on_train_epoch_start", before_epoch)
    peer.add_callback("on_train_epoch_end", after_training_pass)
    peer.add_callback("on_model_save", keep_weights)
    peer.add_callback(
        "on_fit_epoch_end", lambda _: epochs[-1].setdefault("seconds", clock() - launched)
    )
    amp = "bf16" if on_gpu else False
    peer.train(pretrained=model.endswith(".pt"), plots=False, amp=amp, project=str(home), **options)
    result: dict[str, Any] = {"epochs": epochs, "seconds": clock() - launched}

    size, val = options["imgsz"], Path(options["data"]).parent / "images/val"
    shutil.copy(peer.trainer.best, home / "best.pt")
    result["found"] = {
        weights.stem: {
            Path(prediction.path).stem: prediction.boxes.data.tolist()
            for prediction in ultralytics.YOLO(weights).predict(
                val, imgsz=size, conf=0.001, max_det=10_000, verbose=False, stream=True
            )
        }
        for weights in home.glob("*.pt")
        if scored
    }
    return result | {"macs": count_macs(peer.model, size)}


def count_macs(model: Any, size: int) -> int:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    blank = torch.zeros(1, 3, size, size, device=next(model.parameters()).device)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model.float().eval()(blank)
    return counter.get_total_flops() // 2


def untrained(home: Path, _: float, model: str, size: int, classes: int) -> dict[str, Any]:
    """Write a model with random weights as `best.pt`, and return its MACs."""
    import ultralytics
    from ultralytics.nn.tasks import DetectionModel

    peer = ultralytics.YOLO(model)
    peer.model = DetectionModel(model, nc=classes, verbose=False)
    peer.ckpt = {}
    peer.save(home / "best.pt")
    return {"macs": count_macs(peer.model, size)}


def predict(home: Path, launched: float, photos: str, size: int, batch: int) -> dict[str, Any]:
    """Photos to a CSV file of objects."""
    import ultralytics

    peer = ultralytics.YOLO(home / "best.pt")
    peer.add_callback("on_predict_start", lambda _: use_every_core())
    with (home / "objects.csv").open("w", newline="") as file:
        for result in peer.predict(photos, imgsz=size, batch=batch, verbose=False, stream=True):
            csv.writer(file).writerows([result.path, *row] for row in result.boxes.data.tolist())
    return {"seconds": time.time() - launched}


def export(home: Path, _: float, size: int) -> dict[str, Any]:
    """Write `best.onnx`. ONNX Runtime simplifies it when it is loaded."""
    import ultralytics

    ultralytics.YOLO(home / "best.pt").export(format="onnx", imgsz=size, simplify=False)
    return {}


def use_every_core() -> None:
    """Give torch every core. Ultralytics would leave one idle."""
    import torch

    torch.set_num_threads(os.cpu_count() or 1)


def main(job: str, home: Path, launched: float, options: dict[str, Any]) -> None:
    os.environ |= {"YOLO_CONFIG_DIR": str(home), "YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false"}
    os.environ.pop("GOMP_SPINCOUNT", None)  # our setting
    import ultralytics
    from ultralytics.data import utils

    ultralytics.settings.update({k: False for k in ("sync", "wandb") if k in ultralytics.settings})
    utils.check_font = lambda *_: None  # it would download one
    jobs = {"train": train, "untrained": untrained, "predict": predict, "export": export}
    (home / f"{job}.json").write_text(json.dumps(jobs[job](home, launched, **options)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), json.loads(sys.argv[4]))
