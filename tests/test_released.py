"""Files that an earlier release wrote. They are never regenerated."""

import json
import shutil

import numpy as np
import pytest

import lightning_plants as lp
from helpers import REPO
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.checksums import released_checksum
from lightning_plants.datamodules.formats.progress import Progress
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.evaluation.stats import PerImageStats

FIRST = REPO / "tests/released/version_1"
SECOND = REPO / "tests/released/version_2"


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
    assert Progress.parse((run / "labelling_progress.json").read_bytes()) == ({"b.jpg"}, {"c.jpg"})


def test_a_samples_checksum_stays_what_saved_runs_hold():
    boxes, labels = np.array([[1, 2, 3, 4]], np.float32), np.array([1])
    sample = Sample(REPO, "a.jpg", (9, 9), boxes, labels, [[boxes.reshape(2, 2)]], stamp=(77, 1))
    assert released_checksum(sample) == 3997292966
