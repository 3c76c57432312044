import json
import shutil
from pathlib import Path

import pytest

from helpers import QUICK, class_folders, table, write
from lightning_plants.cli.main import main
from lightning_plants.configs import shipped
from lightning_plants.runs.sweep_plan import read_sweep

SMALL = "--data.root=data", "--data.image_size=32", "--trainer.max_epochs=1"


@pytest.fixture
def started(monkeypatch):
    """Runs are trained in this process, and listed."""
    runs = []

    def call(arguments):
        runs.append(Path(arguments[-2]).name)
        return main(arguments)

    monkeypatch.setattr("lightning_plants.runs.processes.call", call)
    return runs


def test_a_better_run_is_told_from_noise(cli, run):
    cli("fit", "-c", "mae_yolo", *QUICK, "--out=weak")
    twin = shutil.copytree(run, "twin")
    Path("twin/evidence_val.npz").unlink()  # as in a run of release 0.1: it is scored again
    printed = cli("compare", run, "weak", twin, "--out=out")
    assert "weak against short: AP -" in printed and "): worse." in printed
    assert (
        "twin against short: AP +0.000 on 120 shared images" in printed
        and "within noise" in printed
    )
    result = json.loads(Path("out/comparison.json").read_text())["test"]
    assert result["ranked"] and result["runs"][-1]["run"] == "weak"
    scores = [
        json.loads(Path(own, "metrics.json").read_text())["test"]["map"] for own in ("weak", run)
    ]
    assert result["runs"][-1]["differences"]["map"]["value"] == pytest.approx(
        scores[0] - scores[1], abs=1e-6
    )
    assert int(table("out/tables/scores_test.csv")[0]["params"]) > 1000
    assert "could not" not in Path("out/comparison.html").read_text()
    assert {"curves.svg", "classes.svg", "predictions_1_4.png"} <= {
        p.name for p in Path("out/figures").iterdir()
    }


def test_runs_on_different_splits_are_not_ranked(cli, refusal, run, tmp_path):
    class_folders(tmp_path / "data", 20)
    for seed in (0, 1):
        shares = "--data.split_shares=[2,8,0]"
        cli(
            "fit", "-c", "shufflenet", *SMALL, shares, f"--data.split_seed={seed}", f"--out=s{seed}"
        )
    splits = [set(json.loads(Path(f"s{n}/split.json").read_text())["val"]) for n in (0, 1)]
    shutil.rmtree("data")
    printed = cli("compare", "s0", "s1")
    assert "not ranked" in printed and f"on {len(splits[0] & splits[1])} shared images" in printed
    assert "different tasks" in refusal("compare", "s0", run)
    assert "not a finished run" in refusal("compare", "s0", "nothing")


@pytest.mark.slow
def test_a_sweep_outlives_a_failed_run_and_resumes(refusal, tmp_path, started, capsys):
    class_folders(tmp_path / "data", 20)
    grid = "--grid=model.backbone=shufflenet_v2_csp,nonsense,shufflenet_v2"
    command = ["sweep", "-c", "shufflenet", *SMALL, grid, "--seeds=0,1", "--out=out"]
    assert main(command) == 3 and len(started) == 6
    assert "backbone=nonsense, seed 1" in capsys.readouterr().err
    assert len({path.read_text() for path in Path("out").glob("*/split.json")}) == 1
    rows = table("out/tables/scores_test.csv")
    assert [row["seeds"] for row in rows] == ["2", "2"] and rows[0]["params"] != rows[1]["params"]

    Path("out", started[0], "metrics.json").unlink()
    assert main(command) == 3 and started[6:] == [started[0], *started[2:4]]
    assert "other settings: model.lr" in refusal(*command, "--model.lr=0.5")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["shufflenet"], "something to sweep"),
        (["shufflenet", "--grid=data.split_seed=1,2"], "one split"),
        (["shufflenet", "--grid=model.lr"], "model.lr=0.001,0.003"),
        (["shufflenet_epochs", "--trainer.max_epochs=1"], "is swept"),
        (["own.yaml"], "`grid` maps settings to lists"),
    ],
)
def test_sweeps_that_are_refused(refusal, tmp_path, options, words):
    write(tmp_path / "own.yaml", "config: detect\ngrid: {model.lr: 0.1}")
    assert words in refusal("sweep", "-c", *options) and not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped("sweeps"))
def test_each_of_the_papers_sweeps_runs(cli, name, started, monkeypatch):
    monkeypatch.setattr("lightning_plants.datamodules.synthetic.sample.HELD_OUT_SCENES", 9)
    short = "--grid=trainer.max_epochs=1,2" if "epochs" in name else "--trainer.max_epochs=1"
    cli("sweep", "-c", name, "--data.sample_scenes=6", "--data.image_size=64", short, "--out=out")
    count = 2 if "epochs" in name else len(read_sweep([name]).variants([]))
    assert len(table("out/tables/scores_val.csv")) == len(started) == count
    assert len({path.read_text() for path in Path("out").glob("*/config.yaml")}) == count
    assert "could not" not in Path("out/comparison.html").read_text()
