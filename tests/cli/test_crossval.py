import csv
import json
import statistics
from pathlib import Path

import pytest

from helpers import QUICK, class_folders, noise, write, yolo_folder
from lightning_plants.cli.main import main

SMALL = "--data.root=data", "--data.image_size=40", "--trainer.max_epochs=1", "--folds=3"
CROSSVAL = "crossval", "-c", "shufflenet", *SMALL


@pytest.fixture
def folds_run(monkeypatch):
    """Runs each fold in this process, and lists them. The one at `stop` is cut short."""

    class Folds(list):
        stop = None

        def __call__(self, command):
            out = next(word for word in command if word.startswith("--out="))[6:]
            self.append(int(out[-1]))
            if self[-1] == self.stop:
                write(Path(out, "config.yaml"), "")
                return -9
            return main(command)

    monkeypatch.setattr("lightning_plants.runs.processes.call", folds := Folds())
    return folds


def predictions(folder):
    return list(csv.DictReader(Path(folder, "predictions.csv").read_text().splitlines()))


def test_each_image_is_predicted_once_by_a_model_that_never_saw_it(cli, tmp_path, folds_run):
    class_folders(tmp_path / "data", 9)
    assert "±" in cli(*CROSSVAL, "--out=cv")
    rows, result = predictions("cv"), json.loads(Path("cv/crossval.json").read_text())
    assert len({row["image"] for row in rows}) == len(rows) == 27
    accuracies = []
    for fold in "123":
        own = [row for row in rows if row["fold"] == fold]
        split = json.loads(Path(f"cv/fold-{fold}/split.json").read_text())
        assert [row["image"] for row in own] == split["test"]
        assert split["val"] and not {*split["train"], *split["val"]} & {*split["test"]}
        accuracies.append(statistics.mean(row["truth"] == row["predicted"] for row in own))
    assert result["mean"]["acc1"] == pytest.approx(statistics.mean(accuracies))
    assert result["intervals"]["acc1"][0] < result["mean"]["acc1"] < result["intervals"]["acc1"][1]
    assert result["std"]["acc1"] == pytest.approx(statistics.stdev(accuracies))


def test_a_stopped_run_goes_on_unless_something_changed(cli, refusal, tmp_path, folds_run):
    root, out = class_folders(tmp_path / "data", 9), "--out=runs/shufflenet-crossval-1"
    folds_run.stop = 2
    assert "Fold 2 has stopped" in refusal(*CROSSVAL)
    assert "other settings" in refusal(*CROSSVAL, out, "--model.lr=0.5")
    added = write(root / "fern/new.jpg", noise(99))
    assert "other data" in refusal(*CROSSVAL, out)
    added.unlink()
    folds_run.stop = None
    cli(*CROSSVAL)
    assert folds_run == [1, 2, 2, 3] and len(predictions(out[6:])) == 27


def test_refusals(refusal, tmp_path):
    class_folders(tmp_path / "data", 4)
    assert "2 or more" in refusal(*CROSSVAL, "--folds=1")
    assert "fern (4)" in refusal(*CROSSVAL, "--folds=5")
    assert "exists already" in refusal(*CROSSVAL, "--out=data")
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("config", ["mae_yolo", "mae_pretrain"])
def test_other_tasks_in_real_processes(cli, tmp_path, config):
    yolo_folder(tmp_path / "data")
    options = [x for x in QUICK if config == "mae_yolo" or "neck" not in x]
    cli("crossval", "-c", config, *options, "--data.root=data", "--folds=2", "--out=cv")
    assert len({row["image"] for row in predictions("cv")}) == 9
    assert json.loads(Path("cv/crossval.json").read_text())["std"]["loss"] > 0
