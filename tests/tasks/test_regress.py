import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import lightning_plants as lp
from helpers import noise, table, write
from lightning_plants.cli.main import main
from lightning_plants.tasks.regress.interval import fit_interval, interval_of

SMALL = ["--model.backbone=resnet_light", "--model.backbone_options={width: 8, depths: [1,1,1,1]}"]
SMALL += ["--model.pretrained=false", "--data.image_size=32"]


def leaves(root, count, first_seed=0, title="Severity"):
    """Noise with a red patch, whose share of the photo is the number."""
    rows = [f"file,plot,{title}"]
    for seed in range(first_seed, first_seed + count):
        pixels, (width, x) = np.array(noise(seed, (32, 32))) // 2, divmod(seed * 37 % 160, 8)
        pixels[8:24, x : x + width] = 255, 0, 0
        write(root / f"{seed:x}q{seed % 7}z.png", Image.fromarray(pixels))
        rows.append(f"{seed:x}q{seed % 7}z.png,north,{width * 16 / 10.24:.3f}")
    write(root / "numbers.csv", "\n".join(rows))
    return root


@pytest.fixture(scope="module")
def regressor(tmp_path_factory):
    home = tmp_path_factory.mktemp("regress")
    options = f"--data.root={leaves(home / 'data', 120)}", f"--out={home / 'run'}", "--predictions"
    assert main(["fit", "-c", "regress", *SMALL, "--trainer.max_epochs=12", *options]) == 0
    return lp.Run(home / "run")


def test_it_learns_and_its_scores_equal_scikit_learns(regressor):
    rows = [row for row in table(regressor.path / "predictions.csv") if row["split"] == "test"]
    pairs = [[float(row[key]) for row in rows] for key in ("truth", "predicted")]
    oracles = {
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
    }
    for name, oracle in oracles.items():
        low, high = regressor.metrics["intervals"]["test"][name]
        assert low < regressor.metrics["test"][name] == pytest.approx(oracle(*pairs), abs=1e-4)
        assert high > regressor.metrics["test"][name]
    assert regressor.metrics["test"]["r2"] > 0.8


def test_the_report_shows_agreement(regressor):
    page = (regressor.path / "report.html").read_text("utf-8")
    assert "Agreement" in page and "RMSE" in page and "Severity" in page


def test_predictions_have_intervals_in_python_and_in_the_table(cli, regressor, tmp_path):
    root = leaves(tmp_path / "new", 6, 500)
    results = regressor.model.predict(root)
    cli("predict", regressor, root, "--out=out", "--draw")
    frame = results.to_pandas()
    assert frame["value"].tolist() == [float(row["value"]) for row in table("out/values.csv")]
    assert all(0 <= r.interval[0] <= r.value < r.interval[1] for r in results)
    assert results[0].plot().size == (32, 32) and len(list(Path("out/drawn").iterdir())) == 6


def test_another_table_is_read_by_the_models_column(cli, refusal, regressor, tmp_path):
    root = leaves(tmp_path / "new", 10, 500, "severity")
    lines = (root / "numbers.csv").read_text().splitlines()
    write(root / "numbers.csv", "\n".join([lines[0] + ",height", *(f"{x},3" for x in lines[1:])]))
    assert json.loads(cli("test", regressor, "--data.root", root, "--json"))["r2"] > 0.7
    assert "Severity" in refusal(
        "test", regressor, "--data.root", leaves(tmp_path / "b", 4, 9, "mass")
    )


def test_one_number_for_all_is_refused(refusal, tmp_path):
    root = leaves(tmp_path / "data", 12)
    write(
        root / "numbers.csv", "file,mass\n" + "".join(f"{f.name},2\n" for f in root.glob("*.png"))
    )
    assert "nothing to learn" in refusal("fit", "-c", "regress", *SMALL, "--data.root", root)


@pytest.mark.parametrize("photos", [20, 100])
def test_the_interval_covers_nine_in_ten_new_photos(photos):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        predicted = rng.exponential(5, photos + 20)
        truth = predicted + rng.normal(0, 0.2 + predicted / 5)
        calibration = fit_interval(truth[:photos], predicted[:photos])
        bounds = np.array([interval_of(value, calibration) for value in predicted[photos:]])
        covered.append((bounds[:, 0] <= truth[photos:]) & (truth[photos:] <= bounds[:, 1]))
    assert 0.86 < np.mean(covered) < 0.94 and not fit_interval(truth[:8], predicted[:8])
