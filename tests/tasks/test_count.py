"""Points: reading them, matching them, and their heat map."""

import json

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

import lightning_plants as lp
from helpers import noise, said, write, yolo_folder
from lightning_plants.core.points import centres_of, point_box
from lightning_plants.core.samples import Sample
from lightning_plants.heads.points import PointHead
from lightning_plants.tasks.count.metric import matched

POINTS = [("weed", 10.5, 20), ("crop", 80, 0), ("crop", 33, 44.25)]  # one is on the very corner


def label(root, kind):
    for number, stem in enumerate("abc"):
        write(root / f"{stem}.jpg", noise(number))
        if kind == "own":
            rows = "".join(f"{x};{y};{name}\r\n".replace(".", ",") for name, x, y in POINTS)
            write(root / f"points/{stem}.csv", f"\ufeffX;Y;Label\r\n{rows}")
        elif kind == "labelme":
            shapes = [{"label": n, "shape_type": "point", "points": [[x, y]]} for n, x, y in POINTS]
            write(root / f"{stem}.json", json.dumps({"shapes": shapes}))
    if kind == "shared":
        rows = "".join(f"{s}.jpg,{n},{x},{y}\n" for s in "abc" for n, x, y in POINTS)
        write(root / "points.csv", f"image,class,x,y\n{rows}")
    elif kind == "cvat":
        nodes = (
            '<points label="weed" points="10.5,20"/><points label="crop" points="80,0;33,44.25"/>'
        )
        images = "".join(
            f'<image name="{s}.jpg" width="80" height="60">{nodes}</image>' for s in "abc"
        )
        write(root / "annotations.xml", f"<annotations>{images}</annotations>")
    elif kind == "labelstudio":
        common = {
            "from_name": "a",
            "type": "keypointlabels",
            "original_width": 80,
            "original_height": 60,
        }
        results = [
            common | {"value": {"x": x / 0.8, "y": y / 0.6, "keypointlabels": [n]}}
            for n, x, y in POINTS
        ]
        tasks = [
            {"data": {"image": f"{s}.jpg"}, "annotations": [{"result": results}]} for s in "abc"
        ]
        write(root / "export.json", json.dumps(tasks))
    return root


@pytest.mark.parametrize("kind", ["own", "shared", "labelme", "cvat", "labelstudio"])
def test_every_tools_points_read_alike(tmp_path, kind):
    dataset = lp.read_dataset(label(tmp_path, kind), "count" if kind == "shared" else None)
    sample = dataset.samples[1]
    assert dataset.task == "count" and "no area" not in said(dataset)
    assert [dataset.class_names[k] for k in sample.labels] == ["weed", "crop", "crop"]
    assert centres_of(sample.boxes) == pytest.approx(
        np.array([(10.5, 20), (79.5, 0.5), (33, 44.25)])
    )


def test_a_table_may_be_empty_or_have_a_title_but_must_name_its_columns(tmp_path):
    label(tmp_path, "own")
    write(tmp_path / "points/a.csv", "x,y,class\n")
    write(tmp_path / "points/b.csv", "Plot 7\nsep=,\nx,y,class\n3,4,weed\n")
    assert [len(sample.labels) for sample in lp.read_dataset(tmp_path).samples] == [0, 1, 3]
    write(tmp_path / "points/b.csv", "3,4\n")
    with pytest.raises(lp.UserError, match="b.csv: it has no columns x and y"):
        lp.read_dataset(tmp_path)


def test_boxes_count_by_their_centres(tmp_path):
    sample = lp.read_dataset(yolo_folder(tmp_path), "count").samples[0]
    assert centres_of(sample.boxes) == pytest.approx(np.array([(20, 30), (56, 12)]))


@pytest.mark.parametrize("seed", range(8))
def test_as_many_points_match_as_can_at_every_threshold(seed):
    rng = np.random.default_rng(seed)
    gt, pred = rng.uniform(0, 50, (30, 2)), rng.uniform(0, 50, (40, 2))
    gt_labels, labels = rng.integers(2, size=30), rng.integers(2, size=40)
    sample = Sample(None, "", (50, 50), np.array([point_box(*xy) for xy in gt]), gt_labels)
    found = lp.Detections(
        torch.tensor(np.c_[pred - 3, pred + 3]), torch.ones(40), torch.tensor(labels)
    )
    gt_of = matched(sample, found, 9)
    may = (np.hypot(*(pred[:, None] - gt).T).T <= 9) & (labels[:, None] == gt_labels)
    hits = np.flatnonzero(gt_of >= 0)
    assert may[hits, gt_of[hits]].all() and len(set(gt_of[hits])) == len(hits)
    for count in range(1, 41):
        assert (hits < count).sum() == (
            maximum_bipartite_matching(csr_array(may[:count])) >= 0
        ).sum()


def test_the_peaks_of_a_true_heat_map_are_its_points(monkeypatch):
    head = PointHead([lp.FeatureSpec(8, 4)], 2, (4,))
    points = torch.tensor([[[20.7, 30.1], [45.0, 33.9], [70.2, 11.5], [50, 50]]])
    valid, labels = torch.tensor([[True, True, True, False]]), torch.tensor([[0, 1, 0, 1]])
    heat = head.heat_map(
        lp.Targets(torch.cat([points - 0.5, points + 0.5], -1), labels, valid), 16, 24
    )
    monkeypatch.setattr(head, "forward", lambda _: heat.logit(1e-6))
    outputs = head.outputs(None, 0.3)
    order = outputs["boxes"][:, 0].argsort()
    assert outputs["labels"][order].tolist() == [0, 1, 0]
    assert centres_of(outputs["boxes"][order].numpy()) == pytest.approx(
        points[0, :3].numpy(), abs=0.25
    )


@pytest.mark.reports
def test_a_run_has_its_radius_report_and_tables(cli, tmp_path):
    options = "--model.pretrained=false", "--data.image_size=64", "--trainer.max_epochs=2"
    cli(
        "fit",
        "-c",
        "count",
        "--data.root",
        yolo_folder(tmp_path / "data"),
        *options,
        "--data.match_radius=7",
        "--out=run",
    )
    assert "within 7 px" in (tmp_path / "run/report.html").read_text("utf-8")
    cli("validate", "run", "--data.match_radius=99", "--threshold=0", "--out=wide")
    assert "within 99 px" in (tmp_path / "wide/report.html").read_text("utf-8")
    near, far = (lp.validate("run", threshold=0, match_radius=x)["recall"] for x in (0.01, 99))
    assert near == 0 < far
    results = lp.load("run").predict("data/images/val", threshold=0.001)
    assert {"x", "y", "score"} <= set(results.to_pandas()) and results[0].plot().size == (80, 60)
