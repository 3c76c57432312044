"""Files that an earlier release wrote. They are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lightning_plants as lp
from helpers import REPO, write
from lightning_plants.core.identity import ImageId
from lightning_plants.core.samples import MaskFile, Sample
from lightning_plants.datamodules.checksums import released_checksum
from lightning_plants.datamodules.formats.progress import Progress
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.evaluation.stats import PerImageStats

FIRST = REPO / "tests/released/version_1"
SECOND = REPO / "tests/released/version_2"
THIRD = REPO / "tests/released/version_3"  # a regressor, with the synthetic pixels that trained it


def test_a_version_1_model_scores_as_it_did(cli):
    scores = json.loads(cli("validate", FIRST, "--data.root", sample_folder(32), "--json"))
    assert (scores["map"], scores["map50"]) == pytest.approx((0.02497, 0.09241), abs=2e-4)


def test_a_version_1_config_runs(cli):
    shorter = "--trainer.max_epochs=1", "--data.sample_scenes=32"
    assert "Finished" in cli("fit", "-c", FIRST / "config.yaml", *shorter)


def test_a_version_1_checkpoint_resumes(cli, tmp_path):
    run = shutil.copytree(FIRST / "stopped", tmp_path / "run")
    printed = cli("fit", "-c", run / "config.yaml", "--out", run, "--resume")
    assert "after epoch 1" in printed and "epoch 1/2" not in printed and "epoch 2/2" in printed


def test_version_2_files_open(cli, tmp_path):
    run = shutil.copytree(SECOND, tmp_path / "run")
    assert lp.load(run).class_names == ["clover", "grass", "rosette"]
    assert PerImageStats.load(run / "evidence_val.npz").classes == 3
    assert "after epoch 2, batch 1" in cli(
        "fit", "-c", run / "config.yaml", "--out", run, "--resume"
    )
    assert Progress.parse((run / "labelling_progress.json").read_bytes()) == (
        {"b.jpg"},
        {"c.jpg"},
        {},
    )


def test_a_version_2_checkpoint_loads_as_a_module_and_as_a_model():
    module = lp.Detector.load_from_checkpoint(SECOND / "checkpoints/last.ckpt")
    model = lp.load(SECOND / "checkpoints/last.ckpt", "cpu").model
    assert module.average.class_names == model.class_names == ["clover", "grass", "rosette"]
    torch.testing.assert_close(module.average.state_dict(), model.state_dict())


def test_a_version_1_checkpoint_without_its_runs_model_says_how_to_get_one():
    with pytest.raises(lp.UserError, match="earlier release.*Resume its run"):
        lp.load(FIRST / "stopped/checkpoints/last.ckpt")


def test_a_version_3_run_predicts_and_knows_its_images():
    (result,) = lp.load(THIRD, "cpu").predict(THIRD / "data/a.png")
    assert (result.value, *result.interval) == pytest.approx((92.749, 37.069, 148.428), abs=0.01)
    run, stats = lp.Run(THIRD), PerImageStats.load(THIRD / "evidence_val.npz")
    assert np.mean(abs(np.diff(stats.pairs))) == pytest.approx(run.metrics["val"]["mae"])
    images = [ImageId.of_file(THIRD / f"data/{name}.png") for name in "ax"]
    assert run.trained_on(images) == [True, False] and images[1] in stats.images


def test_a_version_3_classifier_keeps_its_rule_for_unknown_photos_and_its_lineage():
    model = lp.load(THIRD / "classifier.safetensors", "cpu")
    results = model.predict([THIRD / "data/a.png", Image.new("RGB", (4, 4), "blue")])
    assert [result.unknown for result in results] == [False, True]
    assert sum(model.model.lineage.holds(lp.read_dataset(THIRD / "data", "regress").samples)) == 16


def test_a_version_3_checkpoint_loads_alone_and_resumes_to_the_unbroken_runs_score(tmp_path):
    shutil.copytree(THIRD, tmp_path, dirs_exist_ok=True)
    alone = shutil.copy("stopped/checkpoints/last.ckpt", "alone.ckpt")
    assert lp.Regressor.load_from_checkpoint(alone).average.class_names == ["cover"]
    run = lp.fit("stopped/config.yaml", out="stopped", resume=True)
    assert run.metrics["val"]["mae"] == pytest.approx(lp.Run(THIRD).metrics["val"]["mae"], rel=1e-3)


def test_a_samples_checksum_stays_what_saved_runs_hold():
    boxes, labels = np.array([[1, 2, 3, 4]], np.float32), np.array([1])
    sample = Sample(REPO, "a.jpg", (9, 9), boxes, labels, [[boxes.reshape(2, 2)]], stamp=(77, 1))
    assert released_checksum(sample) == 3997292966
    write(Path("m.png"), b"x")
    mask = MaskFile("m.png", {0: 0, 255: 1}, True, 0)
    masked = Sample(Path(), "a.jpg", (9, 9), boxes[:0], labels, mask=mask, stamp=(77, 1))
    assert released_checksum(masked) == 2599322808


def test_labelling_progress_of_version_2():
    content = (Path(__file__).parent / "released/version_3/labelling_progress.json").read_bytes()
    assert Progress.parse(content) == ({"b.jpg"}, {"c.jpg"}, {"a.jpg": 2})
