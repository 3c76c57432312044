"""Measuring with trained models: their errors, their reports, and the manual's page."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import lightning_plants as lp
from helpers import blocks, noise, table, write
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.measuring import marker
from lightning_plants.reports.agreement import Agreement

SMALL = ["--model.pretrained=false", "--data.image_size=64", "--model.backbone=mc_resnet"]
SMALL += ["--model.backbone_options={width: 8, depths: [1, 1, 1, 1]}", "--model.lr=0.02"]


def leaves(root, count, seed):
    """Photos of a leaf with one lesion, each on a ground of its own, with LabelMe outlines."""
    rng, turn = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    for number in range(count):
        photo, shapes = noise(seed + number, (128, 128)).point(lambda x: 190 + x // 4), []
        centre, ring = rng.uniform(54, 74, 2), np.c_[np.cos(turn), np.sin(turn)]
        for name, colour, radii in (("leaf", "green", (32, 50)), ("lesion", "brown", (10, 22))):
            points = centre + ring * rng.uniform(*radii, 2)
            ImageDraw.Draw(photo).polygon(points.ravel().tolist(), colour)
            shapes.append({"label": name, "shape_type": "polygon", "points": points.tolist()})
        write(root / f"IMG_{37 * number}.png", photo)
        write(root / f"IMG_{37 * number}.json", json.dumps({"shapes": shapes}))


def test_concordance_is_lins():
    gt = np.random.default_rng(0).normal(10, 2, 50)
    pred = 0.8 * gt + np.random.default_rng(1).normal(3, 1, 50)
    (a, b), (_, c) = np.cov(gt, pred, bias=True)
    expected = 2 * b / (a + c + (gt.mean() - pred.mean()) ** 2)
    assert Agreement.of(gt, pred).concordance == pytest.approx(expected)


@pytest.mark.reports
def test_the_manuals_page_from_seeds_and_from_leaves_to_tables(cli, tmp_path):
    tray = Image.new("RGB", (600, 400), "white")
    tray.paste(marker.card(100), (20, 20))
    ImageDraw.Draw(tray).rectangle((300, 200, 379, 239), "brown")
    write(tmp_path / "trays/line7_a.png", tray)
    leaves(tmp_path / "leaves", 40, 0)
    leaves(tmp_path / "season", 12, 100)
    for line in "".join(blocks("docs/measuring.md", "sh")).splitlines():
        words = shlex.split(line)[1:]
        cli(*words, *[*SMALL, "--trainer.max_epochs=10"] * (words[0] == "fit"))
    (group,) = table("seeds/groups.csv")
    assert (group["group"], group["count"]) == ("line7", "1")
    assert float(group["mean_area_mm2"]) == pytest.approx(800, 0.01)

    exec(blocks("docs/measuring.md", "python")[0], names := {})
    found, truth = names["found"], lp.measure("season", within="leaf")
    assert list(found.images.lesion_percent) == pytest.approx(truth.images.lesion_percent, abs=4)
    for column in ("lesion_percent", "total_area_px"):
        low, high = found["intervals"][column]
        assert low < truth["totals"][column] < high < 2 * low
    assert (found.images.lesion_percent_low < found.images.lesion_percent_high).all()
    traits = {row[""]: row for row in table("runs/leaves/tables/object_traits.csv")}
    assert abs(float(traits["area_px"]["bias, %"])) < 5
    assert "lesion_percent" in Path("runs/leaves/report.html").read_text("utf-8")


def test_a_model_of_masks_measures_what_it_predicts(cli, tmp_path):
    leaves(tmp_path / "leaves", 24, 0)
    head = "--model.head=agnostic_masks", "--model.head_options={depth: 1, width: 32, dropout: 0}"
    cli(
        "fit", "-c", "segment", "--data.root=leaves", *SMALL, *head, "--model.length=5", "--out=run"
    )
    found, predicted = lp.measure("leaves", "run"), lp.load("run").predict("leaves").to_pandas()
    assert sorted(found.objects.score) == pytest.approx(sorted(predicted.score))
    assert found["totals"]["total_area_px"] == pytest.approx(predicted.pixels.sum(), 0.15)
    assert found["intervals"] and not lp.measure("leaves", "run", threshold=0.3)["intervals"]


def test_predict_gives_a_detectors_total_count_an_interval(run, tmp_path):
    for photo in sorted(sample_folder(256).rglob("val/*.jpg"))[:20]:
        shutil.copy(photo, tmp_path)
    outcome = lp.predict(run, "*.jpg")
    low, high = outcome["count_interval"]
    assert 0 < low < high and f"{low} to {high}" in str(outcome)
    assert "count_interval" not in lp.predict(run, "*.jpg", threshold=0.9)
