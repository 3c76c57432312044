import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import lightning_plants as lp
from helpers import narrow_model, table, write
from lightning_plants.cascade.stages import deficit_ratios
from lightning_plants.datamodules.shapes import draw_shape
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.datamodules.synthetic.walls import draw_wall
from lightning_plants.inference import video


def stage(head, names, says=None):
    """An untrained model; if it `says` a class, it always does."""
    model = narrow_model("resnet_light", head)
    model = type(model)(model.architecture, names, model.preprocessing)
    if says is not None:
        bias = list(model.head.parameters())[-1]
        bias.data = 50 * (torch.eye(2)[says] if head == "linear" else bias * 0 + 2 * says - 1)
    lp.save_model(model, path := f"{head}{says}.safetensors")
    return path


def stages(clear=1, green=1):
    return (
        f"--gate={stage('linear', ['blurry', 'clear'], clear)}",
        f"--segmenter={stage('unet', ['background', 'greenery'], green)}",
        f"--detector={stage('gfl', ['dry'])}",
    )


@pytest.fixture
def frames(tmp_path):
    for seed in range(3):
        write(tmp_path / f"frames/f{seed}.jpg", draw_wall(seed).image)


def test_the_two_ratios():
    greenery = np.zeros((50, 100), bool)
    greenery[:, :50] = True
    boxes = np.array([[0, 0, 40, 100], [20, 0, 120, 100]])
    assert deficit_ratios(boxes, (200, 100), greenery) == pytest.approx((1.4, 1))


def test_each_stage_can_reject_or_be_left_out(cli, refusal, frames):
    cases = {
        "blurry": stages(clear=0),
        "too_little_greenery": stages(green=0),
        "ok": stages(0, 0)[2:],
    }
    for status, options in cases.items():
        cli("deficit", *options, "frames", f"--out={status}")
        rows = table(f"{status}/records.csv")
        assert [(r["status"], bool(r["deficit_ratio"])) for r in rows] == [
            (status, status == "ok")
        ] * 3
        assert len(list(Path(status).glob("overlays/*"))) == 3
    swapped = stages()[0].replace("--gate", "--detector")
    assert "swapped" in refusal("deficit", swapped, "frames", "--out=out")


def test_a_second_run_adds_the_new_frames_alone(cli, refusal, frames, tmp_path):
    command = "deficit", *stages(), "frames", "--out=out"
    cli(*command)
    write(tmp_path / "frames/f3.jpg", draw_wall(3).image)
    with Path("out/records.csv").open("a") as file:
        file.write("f3.jpg,,,half a ro")
    cli(*command)
    assert [row["image"] for row in table("out/records.csv")] == [f"f{i}.jpg" for i in range(4)]
    assert "made otherwise (threshold)" in refusal(*command, "--threshold=0.9")


def test_a_restarted_watch_loses_no_record(cli, monkeypatch):
    monkeypatch.setattr(video, "libraries", lambda: None)
    monkeypatch.setattr(video, "still", lambda _: draw_wall(0).image)
    command = "deficit", stages(clear=0)[0], 0, "--out=out", "--hours=0-24", "--rounds=1"
    for _ in range(2):
        cli(*command, "--wait=0", "--retries=1")
    rows = table("out/records.csv")
    assert [row["attempt"] for row in rows] == ["1", "2", "1", "2"]
    assert all(Path("out/frames", row["image"]).exists() and row["time"] for row in rows)


@pytest.mark.slow
def test_the_trained_cascade_rejects_blur_and_estimates_a_known_ratio(cli):
    weights = []
    for name in ("gate", "segment", "detect"):
        cli("fit", "-c", f"deficit_{name}", f"--out={name}", *weights)
        weights = [f"--model.weights={name}"]
    cascade = lp.Cascade(*map(lp.load, ("gate", "segment", "detect")))
    errors, blurred = [], (draw_wall(seed, blurred=True).image for seed in range(40))
    assert sum(cascade(frame).status == "blurry" for frame in blurred) >= 37
    for seed in range(40):
        wall = draw_wall(seed)
        greenery = draw_shape([wall.greenery], wall.image.size, wall.image.size)
        if (finding := cascade(wall.image)).status == "ok":
            known = deficit_ratios(wall.dry_boxes, wall.image.size, greenery)[0]
            errors.append(abs(finding.ratios[0] - known))
    assert len(errors) > 30 and np.mean(errors) < 0.05

    shutil.copytree(sample_folder(24, subject="wall") / "test", "walls")
    cli("deficit", "--gate=gate", "--segmenter=segment", "--detector=detect", "walls", "--out=out")
    alone, *_, whole = table("out/ablation.csv")
    assert (alone["stages"], whole["stages"]) == ("detector", "gate + segmenter + detector")
    assert float(whole["accepted_map50"]) > 0.9 > float(whole["all_map50"])
