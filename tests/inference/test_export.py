import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import lightning_plants as lp
from helpers import REPO, blocks, narrow_model, python, save_turned, write
from lightning_plants.cli.main import main
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.inference.onnx import export
from lightning_plants.inference.onnx.agreement import difference

PHOTOS = [draw_scene(seed).image.resize((150, 110)) for seed in range(5)]


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    assert main(["export", str(run), f"--out={path}"]) == 0
    return path


def test_the_file_stands_in_for_its_run(cli, run, exported):
    ours, theirs = lp.load(run), lp.load(exported)
    assert (theirs.class_names, theirs.threshold) == (ours.class_names, ours.threshold)
    for size in (1, 4):
        for a, b in zip(
            ours.predict(PHOTOS, 0.05), theirs.predict(PHOTOS, 0.05, size), strict=True
        ):
            np.testing.assert_allclose(a.boxes, b.boxes, atol=0.02)
    root = re.search(r"in (.*)", cli("validate", run))[1]
    scores = json.loads(cli("validate", exported, "--data.root", root, "--json"))
    saved = json.loads((run / "metrics.json").read_text())["val"]
    assert scores["map"] == pytest.approx(saved["map"], abs=1e-3)
    assert str(REPO).encode() not in exported.read_bytes()


def test_the_manuals_script_needs_only_onnxruntime_numpy_and_pillow(run, exported, tmp_path):
    shutil.copy(exported, "model.onnx")
    picture = next(photo for photo in PHOTOS if len(lp.load(run).predict(photo)[0]))
    save_turned(tmp_path / "photo.png", picture)
    script = next(code for code in blocks("docs/predicting.md", "python") if "onnxruntime" in code)
    check = "import sys; assert 'torch' not in sys.modules; print(boxes.tolist())"
    boxes = json.loads(python("-c", script.replace(".jpg", ".png") + check).splitlines()[-1])
    (found,) = lp.load(run).predict("photo.png")
    np.testing.assert_allclose(np.clip(boxes, 0, found.size * 2), found.boxes, atol=0.05)


def test_damaged_and_foreign_files_are_refused(refusal, exported, tmp_path):
    import onnx

    write(tmp_path / "cut.onnx", exported.read_bytes()[:5000])
    foreign = onnx.load(exported)
    del foreign.metadata_props[:]
    onnx.save(foreign, "foreign.onnx")
    write(tmp_path / "a.jpg", PHOTOS[0])
    assert "damaged" in refusal("predict", "cut.onnx", "a.jpg")
    assert "not a lightning_plants model" in refusal("predict", "foreign.onnx", "a.jpg")
    assert "exported model" in refusal("export", exported, "--out=again.onnx")


def test_an_export_that_differs_fails_and_leaves_no_file(refusal, run, exported, monkeypatch):
    import onnx

    wrong = onnx.load(exported)
    largest = max(wrong.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = largest.raw_data[4:] + largest.raw_data[:4]
    monkeypatch.setattr("lightning_plants.runs.export.to_onnx", lambda _: wrong)
    assert "does not give the original's results" in refusal("export", run, "--out=a.onnx")
    assert not list(Path().iterdir())
    assert "exists already" in refusal("export", run, f"--out={exported}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backbone", "head", "options"),
    [
        ("shufflenet_v2_csp", "linear", {}),
        ("mc_resnet", "gfl", {}),
        ("shufflenet_v2", "gfl", {"mirrors": True, "voting_iou": 0.6}),
        ("mc_resnet", "agnostic", {"strides": [16, 32]}),
        ("mc_resnet", "agnostic_masks", {}),
        ("mc_resnet", "points", {"mirrors": True}),
        ("res_swin", "unet", {}),
        ("resnet_light", "value", {}),
        ("resnet_light", "faster_rcnn", {}),
        ("resnet_light_sam", "faster_rcnn", {"c4": True, "roi_size": 4}),
        ("vit_tiny_mae", "mask_rcnn", {}),
    ],
)
def test_every_other_head_gives_pytorchs_results(backbone, head, options):
    model = narrow_model(backbone, head, **options)
    model.preprocessing = replace(model.preprocessing, enhancer="unsharp")
    with torch.no_grad():  # or an untrained model's scores would all tie
        for _ in range(20):
            model.encoder(torch.randn(4, 3, 64, 64))
        for parameter in model.head.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    lp.save_model(model.eval(), "model.safetensors")
    Path("model.onnx").write_bytes(export.to_onnx(model).SerializeToString())
    assert difference(lp.load("model.safetensors"), lp.load("model.onnx"), PHOTOS) is None


@pytest.mark.slow
def test_int8_prints_the_change_in_the_score(cli, run):
    printed = cli("export", run, "--int8", "--out=small.onnx")
    assert abs(float(re.search(r"validation AP by (\S+)\.", printed)[1])) < 0.05
    assert b"QuantizeLinear" in Path("small.onnx").read_bytes()
    assert sum(map(len, lp.load("small.onnx").predict(PHOTOS)))
