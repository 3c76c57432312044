"""Each head learns four scenes by heart, judged by what it then predicts."""

from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import narrow_model, write
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.datamodules.loading.pixels import Pixels
from lightning_plants.datamodules.shapes import encode_runs
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.evaluation.scoring import score_model


def scenes(task):
    for seed in range(4):
        scene = draw_scene((7, seed), 96, species=seed % 2 if task == "classify" else None)
        instances = scene.instances[:64]  # not square, so that letterboxing is undone too
        # Blades of grass are finer than a mask's cells at this size, and stay background.
        kept = [i for i, x in enumerate(scene.labels) if x != 1 and (instances == i + 1).sum() > 40]
        write(Path(f"{seed}.png"), scene.image.crop((0, 0, 96, 64)))
        labels = scene.labels[kept] // 2 + (task == "semantic")
        shapes = [encode_runs(instances == index + 1) for index in kept]
        boxes = scene.boxes[kept].clip(max=(96, 64, 96, 64)).astype(np.float32)
        label = seed % 2 if task == "classify" else None
        value = float((instances > 0).mean() * 100) if task == "regress" else None
        yield Sample(
            Path(), f"{seed}.png", (96, 64), boxes, labels, shapes, label=label, value=value
        )


@pytest.mark.parametrize(
    ("backbone", "head", "options", "steps", "wanted"),
    [
        ("resnet_light", "linear", {}, 40, {"acc1": 1}),
        ("resnet_light", "value", {}, 120, {"r2": 0.95}),
        ("mc_resnet", "gfl", {}, 120, {"map50": 0.95, "map": 0.7}),
        ("mc_resnet", "gfl", {"assigner": "aligned"}, 120, {"map50": 0.95, "map": 0.7}),
        ("mc_resnet", "agnostic", {"dropout": 0, "strides": [16, 32]}, 160, {"map": 0.7}),
        ("mc_resnet", "agnostic_masks", {"dropout": 0}, 160, {"map": 0.7, "mask_map50": 0.8}),
        ("mc_resnet", "points", {}, 100, {"f1": 0.9}),
        ("mc_resnet", "faster_rcnn", {}, 240, {"map50": 0.95, "map": 0.6}),
        (
            "resnet_light_sam",
            "faster_rcnn",
            {"c4": True, "anchor_scales": [1.5], "roi_size": 6},
            200,
            {"map50": 0.9},
        ),
        ("mc_resnet", "mask_rcnn", {}, 160, {"map50": 0.95, "mask_map50": 0.8}),
        ("mc_resnet", "unet", {"dice_weight": 1}, 120, {"miou": 0.8}),
        ("res_swin", "unet", {"dice_weight": 1}, 120, {"miou": 0.7}),
    ],
)
def test_a_head_overfits(backbone, head, options, steps, wanted):
    model = narrow_model(backbone, head, size=96, **options)
    samples = list(scenes(model.task.name))
    loader = BatchLoader(
        samples, Pixels(samples, model.preprocessing), 4, model.task, num_classes=3
    )
    ((images, targets, *_),) = loader
    if head == "value":
        model.task.fit_to_labels(model, samples)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.01, total_steps=steps, pct_start=0.1
    )
    for _ in range(steps):
        optimizer.zero_grad()
        sum(model.loss(images, targets).values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        schedule.step()
    scores = score_model(model, loader).overall()
    assert all(scores[name] >= least for name, least in wanted.items()), scores
