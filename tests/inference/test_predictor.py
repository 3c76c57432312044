import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import lightning_plants as lp
from helpers import python, write
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.evaluation.detection import score_detections


def test_predictions_score_as_the_run_did(run):
    samples, model = lp.read_dataset(sample_folder(256)).subset("val"), lp.load(run)
    found = [
        lp.Detections(*map(torch.from_numpy, (one.boxes, one.scores, one.labels)))
        for one in model.predict([sample.path for sample in samples], threshold=0.001)
    ]
    saved = json.loads((run / "metrics.json").read_text())["val"]["map"]
    assert score_detections(samples, found, model.class_names).overall["map"] == pytest.approx(
        saved, abs=1e-4
    )


def test_files_pictures_arrays_and_turned_photos_give_one_result(run, tmp_path):
    picture = draw_scene(1).image.resize((300, 300)).crop((0, 0, 300, 200))
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    sources = [write(tmp_path / "a.png", picture), "turned.png", picture, np.asarray(picture)]
    model = lp.load(run)
    first, *others = model.predict(sources, 0.01) + model.predict(Image.open("turned.png"), 0.01)
    assert len(first) and first.size == (300, 200)
    assert len(model.predict(picture)[0]) == (first.scores >= model.threshold).sum() < len(first)
    assert first.names == [model.class_names[label] for label in first.labels]
    for other in others:
        np.testing.assert_allclose(other.boxes, first.boxes, atol=0.01)
    with pytest.raises(lp.UserError, match="gone.jpg"):
        model.predict("gone.jpg")
    with pytest.raises(lp.UserError, match="height, width, 3"):
        model.predict(np.zeros((3, 64, 64), np.uint8))


def test_the_model_file_alone_predicts_without_lightning(run, tmp_path):
    shutil.copy(run / "model.safetensors", "m.safetensors")
    write(tmp_path / "a.png", draw_scene(1).image)
    script = "import sys, lightning_plants as lp\n"
    script += "print(len(lp.load('m.safetensors').predict('a.png')[0]), 'lightning' in sys.modules)"
    assert python("-c", script).split() == [str(len(lp.load(run).predict("a.png")[0])), "False"]


def rewritten(run, path, **changes):
    with safe_open(run / "model.safetensors", "pt") as file:
        description = json.loads(file.metadata()["lightning_plants"])
    description["architecture"] |= changes.pop("architecture", {})
    metadata = {"lightning_plants": json.dumps(description | changes)}
    save_file(load_file(run / "model.safetensors"), path, metadata)
    return path


def test_a_model_file_never_imports_a_name_that_it_holds(run, tmp_path):
    write(tmp_path / "planted.py", "open('ran', 'w')\n")
    path = rewritten(run, tmp_path / "m", architecture={"backbone": "planted:make"})
    with pytest.raises(lp.UserError, match="never imports code"):
        lp.load(path)
    assert not (tmp_path / "ran").exists()


def test_damaged_foreign_and_newer_files_are_refused(run, tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign")
    cut = write(tmp_path / "cut", (run / "model.safetensors").read_bytes()[:-100])
    for path in (tmp_path / "foreign", cut):
        with pytest.raises(lp.UserError, match="not a lightning_plants model"):
            lp.load(path)
    with pytest.raises(lp.UserError, match=r"lightning_plants 9\.0, in a newer"):
        lp.load(rewritten(run, tmp_path / "newer", format_version=99, written_by="9.0"))
