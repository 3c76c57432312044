"""Trains Ultralytics' YOLOv5s offline, and writes down its pace. `common.train_peer` runs it."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any


def main(result: Path, launched: float, options: dict[str, Any]) -> None:
    os.environ |= {
        "YOLO_CONFIG_DIR": str(result.parent),
        "YOLO_OFFLINE": "1",
        "YOLO_AUTOINSTALL": "false",
    }
    import torch
    import ultralytics
    from ultralytics.data import utils

    ultralytics.settings.update(
        {key: False for key in ("sync", "wandb") if key in ultralytics.settings}
    )
    utils.check_font = lambda *_: None  # it would download one
    on_gpu, threads = torch.cuda.is_available(), torch.get_num_threads()
    epochs: list[dict[str, float]] = []
    started: list[float] = []

    def clock() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.time()

    def before_epoch(trainer: Any) -> None:
        if not on_gpu:
            torch.set_num_threads(os.cpu_count() or threads)  # it would leave a core idle
        started.append(clock())

    def after_training_pass(trainer: Any) -> None:
        images = len(trainer.train_loader.dataset)
        epochs.append({"images_per_second": images / (clock() - started[-1])})

    model = ultralytics.YOLO("yolov5s.yaml")
    model.add_callback("on_train_epoch_start", before_epoch)
    model.add_callback("on_train_epoch_end", after_training_pass)
    model.add_callback(
        "on_fit_epoch_end", lambda _: epochs[-1].setdefault("seconds", clock() - launched)
    )
    amp = "bf16" if on_gpu else False
    model.train(pretrained=False, plots=False, amp=amp, project=str(result.parent), **options)

    from benchmarks.common import count_macs

    macs = count_macs(model.model.float().eval(), options["imgsz"])
    result.write_text(json.dumps({"epochs": epochs, "macs": macs}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), json.loads(sys.argv[3]))
