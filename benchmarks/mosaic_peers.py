"""DeepForest and SAHI on `field.tif`, for `mosaic_speed`. It imports nothing of ours."""

import os
import sys
from functools import partial
from pathlib import Path

OVERLAP = 0.25


def deepforest(home: Path, window: int, batch: int) -> None:
    from deepforest.main import deepforest
    from deepforest.models.retinanet import RetinaNetHub
    from torchvision.models import detection

    # It would download ImageNet's weights for its backbone.
    detection.retinanet_resnet50_fpn = partial(
        detection.retinanet_resnet50_fpn, weights_backbone=None
    )
    network = RetinaNetHub(label_dict={"plant": 0})
    # Random activations would pass for objects, and cost it time in NMS.
    network.head.classification_head.cls_logits.weight.data.zero_()
    network.transform.min_size = (window,)  # or it would enlarge each window to 800 px
    settings = {"batch_size": batch, "num_classes": 1, "label_dict": {"plant": 0}}
    model = deepforest(model=network, config_args=settings | {"model": {"name": None}})
    found = model.predict_tile(str(home / "field.tif"), patch_size=window, patch_overlap=OVERLAP)
    if found is not None:
        found.to_csv(home / "deepforest.csv")


def sahi(home: Path, window: int, batch: int) -> None:
    import torch
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "ultralytics", str(home / "best.pt"), image_size=window
    )
    # Ultralytics would leave one core idle.
    model.model.add_callback("on_predict_start", lambda _: torch.set_num_threads(os.cpu_count()))
    slices = window, window, OVERLAP, OVERLAP
    found = get_sliced_prediction(
        str(home / "field.tif"), model, *slices, perform_standard_pred=False, batch_size=batch
    )
    (home / "sahi.txt").write_text(str(found.to_coco_annotations()))


if __name__ == "__main__":
    peer, folder, *numbers = sys.argv[1:]
    os.environ |= {"YOLO_CONFIG_DIR": folder, "YOLO_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}
    os.environ.pop("GOMP_SPINCOUNT", None)  # our setting
    os.chdir(folder)
    {"DeepForest": deepforest, "SAHI": sahi}[peer](Path(folder), *map(int, numbers))
