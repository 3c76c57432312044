import json
import re
from pathlib import Path

import pytest

import lightning_plants as lp
from helpers import QUICK, class_folders, noise, table, write, yolo_folder

pytestmark = pytest.mark.reports
FEW = "--data.sample_scenes=24", "--data.image_size=64", "--trainer.max_epochs=1", "--out=run"


def page(path="run/report.html"):
    text = Path(path).read_text(encoding="utf-8")
    assert "could not be drawn" not in text and "http:" not in text and "https:" not in text
    assert len(text) < 10e6
    return text


def test_it_leads_with_scores_and_intervals_and_its_tables_agree_with_them(run):
    text, metrics = page(run / "report.html"), json.loads((run / "metrics.json").read_text())
    headings = re.findall(r"<h2[^>]*>(.*?)<", text)
    assert headings[0] == "Scores" and {"Data", "Training", "Counting", "Methods"} < set(headings)
    test, (low, high) = metrics["test"], metrics["intervals"]["test"]["map"]
    assert f"<b>{test['map']:.3f}</b><small>{low:.3f} to {high:.3f}" in text
    assert set(metrics["intervals"]["test"]) >= {"map", "map50", "f1", "count_mae"}
    assert all(low <= test[k] <= high for k, (low, high) in metrics["intervals"]["test"].items())

    counting, errors = table(run / "tables/counting.csv")[0], table(run / "tables/errors.csv")
    assert float(counting["MAE"]) == pytest.approx(test["count_mae"])
    for row in errors[1:]:
        true = sum(int(row[kind]) for kind in ("right", "missed", "wrong class", "loose box"))
        assert int(row["right"]) / true == pytest.approx(test[f"recall/{row['']}"])
    sizes = table(run / "tables/ap_by_size.csv")
    assert sum(int(row["objects"]) for row in sizes) >= int(counting["true"])
    assert {"training.svg", "confusion.png", "worst_1.png"} <= {
        p.name for p in run.glob("figures/*")
    }


def test_users_names_stay_text_and_few_groups_get_no_interval(cli, tmp_path):
    names = "['<script>alert(1)</script>', 锈病, '=$\\frac{$', _unseen]"
    root = yolo_folder(tmp_path / "<i>", names=names)
    options = "--data.enhancer=unsharp", "--data.area_limits=[300,350]"
    assert "crossval" in cli(
        "fit", "-c", "mae_yolo", *QUICK, *options, "--data.root", root, "--out=run"
    )
    text = page()
    assert "<script>" not in text and "<i>" not in text and "after unsharp" in text
    assert "&lt;script&gt;" in text and "锈病" in text and "3 independent groups" in text
    assert "锈病" in Path("run/figures/classes.svg").read_text(encoding="utf-8")
    rows = table("run/tables/classes_val.csv")
    assert rows[2]["class"].startswith("'=") and rows[3]["AP"] == ""
    assert [row["objects"] for row in table("run/tables/ap_by_size.csv")] == ["3", "0", "3"]
    assert json.loads(Path("run/metrics.json").read_text())["intervals"] == {"val": {}}


@pytest.mark.parametrize(
    "config", ["segment", "semantic", "shufflenet", "mae_pretrain", "deficit_detect"]
)
def test_every_task_has_one(cli, monkeypatch, config):
    monkeypatch.setattr("lightning_plants.datamodules.synthetic.sample.HELD_OUT_SCENES", 12)
    cli("fit", "-c", config, *FEW)
    assert (
        "synthetic sample" in page()
        and "seed 0" in page()
        and Path("run/figures/worst_1.png").exists()
    )
    assert config != "shufflenet" or table("run/metrics.csv")[0]["train/acc1"]


@pytest.mark.slow
def test_a_thousand_classes(cli, tmp_path):
    for number in range(2000):
        split, name = ("train", "val")[number % 2], f"species {number // 2}"
        write(tmp_path / f"data/{split}/{name}/a.png", noise(number, (32, 32)))
    cli("fit", "-c", "shufflenet", "--data.root=data", *FEW, "--data.image_size=32")
    assert page().count("<tr>") < 300 and len(table("run/tables/classes_val.csv")) == 1000


def test_new_data_gets_a_report(cli, refusal, run, tmp_path):
    yolo_folder(tmp_path / "new", [("", 9)], "[clover, grass]")
    scores = json.loads(
        cli("test", run, "--data.root=new", "--out=out", "--json", "--threshold=0.5")
    )
    assert "9 images" in page("out/report.html") and "0.5 or more" in page("out/report.html")
    assert json.loads(Path("out/metrics.json").read_text())["test"] == scores
    assert "exists already" in refusal("test", run, "--out=out")


@pytest.mark.parametrize("broken", ["report.curves", "page.write_text"])
def test_a_failure_while_drawing_costs_nothing_else(cli, monkeypatch, tmp_path, broken):
    monkeypatch.setattr(f"lightning_plants.reports.{broken}", None)
    class_folders(tmp_path / "data", 6)
    assert "Finished" in cli("fit", "-c", "shufflenet", "--data.root=data", *FEW)
    assert lp.load("run").class_names and Path("run/metrics.json").exists()
    assert broken != "report.curves" or "could not be drawn" in Path("run/report.html").read_text()
