"""Every shipped config, for a few steps on its sample, and how their parts combine."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import lightning_plants as lp
from helpers import noise, write, yolo_folder
from lightning_plants.configs import shipped
from lightning_plants.core.task import task_named
from lightning_plants.datamodules.named_sets import GreenWall
from lightning_plants.training.schedule import epochs_for

FEW = "--data.sample_scenes=24", "--data.image_size=64", "--trainer.max_epochs=1"


@pytest.fixture(autouse=True)
def _few_held_out_scenes(monkeypatch):
    monkeypatch.setattr("lightning_plants.datamodules.synthetic.sample.HELD_OUT_SCENES", 12)


def settings(cli, *args):
    return yaml.safe_load(cli("fit", *args, "--print_config"))["model"]["init_args"]


@pytest.mark.parametrize("config", shipped())
@pytest.mark.parametrize(
    "precision", ["32-true", pytest.param("bf16-mixed", marks=pytest.mark.slow)]
)
def test_a_config_trains_offline_and_scores_the_same_again(cli, config, precision, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    cli("fit", "-c", config, *FEW, f"--trainer.precision={precision}", "--out=run", "--predictions")
    saved = json.loads(Path("run/metrics.json").read_text())["test"]
    assert json.loads(cli("test", "run", "--json")) == pytest.approx(saved, abs=1e-5)
    assert len(Path("run/predictions.csv").read_text().splitlines()) > 4


def test_each_stage_of_the_cascade_starts_from_the_last_on_one_split(cli):
    splits, weights = [], []
    for stage in ("gate", "segment", "detect"):
        printed = cli("fit", "-c", f"deficit_{stage}", *FEW, f"--out={stage}", *weights)
        assert ("backbone from" in printed) == bool(weights)
        splits.append(json.loads(Path(stage, "split.json").read_text()))
        weights = [f"--model.weights={stage}"]
    clear = {split: [name for name in own if "clear" in name] for split, own in splits[0].items()}
    assert splits[1] == splits[2] == clear != splits[0]
    assert [lp.load(stage).class_names for stage in ("gate", "segment", "detect")] == [
        ["blurry", "clear"],
        ["background", "greenery"],
        ["dry"],
    ]


def test_the_cascades_detector_sees_the_greenery_alone():
    images = {}
    for task in ("detect", "semantic"):
        data = GreenWall(image_size=64, sample_scenes=24)
        data.prepare_for(task_named(task))
        images[task] = next(iter(data.loader("train", torch.device("cpu"))))
    black = data.preprocessing.as_pixels(images["detect"].images).sum(-1) == 0
    assert (
        black == (images["semantic"].targets.semantic == 0)
    ).all() and 0.1 < black.float().mean() < 0.6


def test_masks_come_back_in_the_photos_own_pixels(cli, tmp_path):
    for index in range(8):
        photo = np.array(noise(index, (160, 100))) // 4
        mask = np.zeros((100, 160), np.uint8)
        mask[20 + 5 * index : 60 + 5 * index, 10 * index : 70 + 10 * index] = 255
        photo[..., 1] |= mask
        write(tmp_path / f"data/images/p{index}.png", Image.fromarray(photo))
        write(tmp_path / f"data/masks/p{index}.png", Image.fromarray(mask))
    small = "--model.backbone=shufflenet_v2_csp", "--model.pretrained=false", "--data.image_size=96"
    cli("fit", "-c", "semantic", "--data.root=data", *small, "--trainer.max_epochs=40", "--out=run")
    (found,) = lp.load("run").predict(photo)
    assert found.mask.shape == (100, 160) and ((found.mask > 0) == (mask > 0)).mean() > 0.95
    assert found.shares["background"] == pytest.approx((found.mask == 0).mean())

    cli("fit", "-c", "segment", *FEW, "--out=objects")
    (found,) = lp.load("objects").predict(photo, threshold=0.001)
    for index, (x1, y1, x2, y2) in enumerate(found.boxes.round().astype(int)):
        assert found.mask(index).shape == (100, 160)
        assert found.mask(index).sum() == found.mask(index)[y1:y2, x1:x2].sum()
    assert len(found)


def test_another_head_brings_its_own_neck_unless_one_is_named(cli):
    assert settings(cli, "-c", "mae_yolo", "--model.head=faster_rcnn")["neck_options"] is None
    assert settings(cli, "-c", "mc_lcnn", "--model.head=yolo")["neck"] is None
    assert settings(cli, "-c", "mc_lcnn", "--model.head=yolo", "--model.neck=mc")["neck"] == "mc"
    assert settings(cli, "-c", "detect", "--model.head=faster_rcnn")["neck_options"]["width"] == 64
    assert "Finished" in cli("fit", "-c", "uls_frcn", *FEW, "--model.head=gfl")


def test_a_recommended_configs_length_follows_the_data(cli, tmp_path):
    assert [epochs_for(40, images) for images in (4, 100, 400, 10**6)] == [80, 40, 20, 8]
    cli("fit", "-c", "detect", *FEW[:2], "--model.length=1", "--out=run")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["trainer"]["max_epochs"] == 2
    assert len(Path("run/metrics.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            ["segment", "--data.root=boxes"],
            "a box but no outline. Outline them, or train a detector",
        ),
        (["detect", "--data.root=boxes", "--model.head=mask_rcnn"], "a box but no outline"),
        (["semantic", "--data.root=boxes"], "a box but no outline"),
        (["detect", "--model.head=unet"], "-c semantic --model.head unet"),
        (["uls_frcn", "--model.backbone=swin_t", "--data.image_size=64"], "c4 false"),
        (["mc_lcnn", "--data.image_size=100"], "--data.image_size 96 or 128"),
        (["mc_lcnn", "--model.head_options.assigner=tal"], "Choices: aligned, atss"),
        (["segment", "--model.head_options.roi=3"], "roi"),
        (["classify", "--model.backbone=timm/inception_v3", "--data.image_size=32"], "size 299"),
        (["detect", "--data.resize=crop"], "letterbox or stretch"),
    ],
)
def test_what_cannot_work_is_refused_with_what_would(refusal, tmp_path, options, words):
    yolo_folder(tmp_path / "boxes")
    assert words in refusal("fit", "-c", *options, FEW[0]) and not Path("runs").exists()
