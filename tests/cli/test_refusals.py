from pathlib import Path

import pytest
import torch

from helpers import QUICK, write, yolo_folder
from lightning_plants.heads.yolo import YoloHead

FIT = ["fit", "-c", "mae_yolo", *QUICK]


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--model.backbone=vit-base-mae", "Did you mean 'vit_base_mae'"),
        ("--model.head=yolov5", "Did you mean 'yolo'"),
        ("--model.neck=pan", "Unknown neck 'pan'"),
        ("--model.backbon=x", "Did you mean '--model.backbone'"),
        ("--data.rot=x", "Did you mean '--data.root'"),
        ("--trainer.max_epoch=3", "Did you mean '--trainer.max_epochs'"),
        ("--batch_size=3", "Did you mean '--data.batch_size'"),
        ("--model.backbone_options.dept=2", "Did you mean 'depth'"),
        ("--model.backbone_options.depth=many", "--model.backbone_options"),
        ("--model.optimizer=adamax", "adamw"),
        ("--data.augment=[flop]", "Did you mean 'flip'"),
        ("--data.batch_size=many", "data.batch_size takes int, not 'many'"),
        ("--data.batch_size=0", "at least 1"),
        ("--data.image_size=100", "--data.image_size 96 or 128"),
        ("--data.root=nowhere", "nowhere does not exist"),
        ("--data.root=", "--data.root is empty"),
        ("--trainer.max_epochs=0", "1 or more"),
        ("--trainer.precision=bf16-true", "bf16-mixed"),
        ("--trainer.accelerator=abacus", "abacus"),
        ("--model.lr=${model.nothing}", "nothing"),
        ("--model.pretrained=true", "no published weights"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_run(refusal, option, words):
    message = refusal(*FIT, option)
    assert words in message and len(message) < 700
    assert not Path("runs").exists()


def test_unknown_commands_and_configs(refusal, tmp_path):
    assert "Did you mean 'fit'" in refusal("fitt")
    assert "mae_yolo" in refusal("fit")
    assert "mean 'resnet18'" in refusal("fit", "-c", "mae_yolo", "--model.backbone=timm/resnett18")
    assert "Did you mean 'mae_yolo'" in refusal("fit", "-c", "mae-yolo")
    assert "Unknown config" in refusal("fit", "-c", "elsewhere/mae_yolo.yaml")
    typo = write(tmp_path / "typo.yaml", "data:\n  init_args:\n    image_sise: 64\n")
    message = refusal(*FIT, "-c", typo)
    assert "typo.yaml" in message and "Did you mean '--data.image_size'" in message
    assert "line 2" in refusal("fit", "-c", write(typo, "a: 1\n b: 2\n"))


def test_empty_unlabelled_and_broken_folders(refusal, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "holds no images" in refusal(*FIT, "--data.root=empty")
    root = yolo_folder(tmp_path / "data")
    assert "label" in refusal(*FIT, "--data.root", root / "images")
    write(root / "labels/val/b.txt", "0 0.5 0.5 0.1 0.1\n0 0.5 0.5 0.1\n")
    assert "labels/val/b.txt line 2" in refusal(*FIT, "--data.root", root)


def test_an_existing_out_is_left_alone(refusal, tmp_path):
    kept = write(tmp_path / "run/notes.txt", "mine")
    for out in (kept.parent, kept):
        assert "exists already" in refusal(*FIT, "--out", out)
    assert list(kept.parent.iterdir()) == [kept] and kept.read_text() == "mine"


def test_a_batch_too_large_is_refused_before_training(refusal, monkeypatch):
    monkeypatch.setattr("lightning_plants.training.memory.free_memory", lambda _: 10**9)
    message = refusal(*FIT, "--data.image_size=1024", "--data.batch_size=32")
    assert "does not fit in memory" in message and "--data.batch_size " in message
    assert not Path("runs").exists()


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_running_out_of_memory_in_a_step_gets_the_same_advice(refusal, monkeypatch, device):
    def greedy(*_):
        if device == "gpu":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        torch.empty(2**60, dtype=torch.uint8)

    monkeypatch.setattr(YoloHead, "loss", greedy)
    assert "a smaller batch size" in refusal(*FIT)
