"""Files that an earlier release wrote. They are never regenerated."""

import json

import pytest

from helpers import REPO
from lightning_plants.datamodules.synthetic.sample import sample_folder

FIRST = REPO / "tests/released/version_1"


def test_a_version_1_model_scores_as_it_did(cli):
    scores = json.loads(cli("validate", FIRST, "--data.root", sample_folder(32), "--json"))
    assert (scores["map"], scores["map50"]) == pytest.approx((0.02497, 0.09241), abs=2e-4)


def test_a_version_1_config_runs(cli):
    shorter = "--trainer.max_epochs=1", "--data.sample_scenes=32"
    assert "Finished" in cli("fit", "-c", FIRST / "config.yaml", *shorter)
