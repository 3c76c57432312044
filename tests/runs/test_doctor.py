import getpass
import json
from pathlib import Path

import pytest

import lightning_plants as lp
from lightning_plants.runs import doctor


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def test_what_is_missing_is_reported_and_is_no_failure(cli, monkeypatch):
    def no_video():
        raise lp.UserError(f"No libGL in {Path.home() / 'lib'}.")

    monkeypatch.setattr(doctor, "_of_each_task", lambda: ["classify"])
    monkeypatch.setattr("lightning_plants.inference.video.libraries", no_video)
    checks = json.loads(cli("doctor", "--json"))["checks"]
    assert checks["video"] == {"status": "missing", "text": "No libGL in <path>"}
    assert checks["hub"]["status"] == "missing" and "images a second" in checks["classify"]["text"]
    assert not list(Path().iterdir())


def test_a_failure_is_named_without_paths_or_names(monkeypatch):
    def fail(*_):
        raise OSError(rf"{getpass.getuser()} cannot open C:\Users\ann\a.jpg; see https://a.org/b")

    monkeypatch.setattr(doctor, "_training", fail)
    outcome = lp.doctor()
    assert not outcome.is_complete
    assert (
        outcome["checks"]["detect"]["text"]
        == "OSError: <name> cannot open <path> see https://a.org/b"
    )


@pytest.mark.slow
def test_the_full_check_adds_ranks_and_export(monkeypatch):
    monkeypatch.setattr(doctor, "shipped", lambda: ["detect_fast"])
    monkeypatch.setattr(doctor, "_BENCHMARKS", {})
    outcome = lp.doctor(full=True)
    assert outcome.is_complete and outcome["checks"]["export"]["status"] == "ok", str(outcome)
