import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.io import savemat

import lightning_plants as lp
from helpers import QUICK, noise, said, splits, write, yolo_folder
from lightning_plants.core.registry import DATASETS
from lightning_plants.core.task import task_named
from lightning_plants.datamodules.named_sets import Oxford17

BOX = """<annotation><object><name>dry</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"""
OUTLINE = json.dumps({"shapes": [{"label": "greenery", "points": [[1, 1], [9, 1], [9, 9]]}]})


def read(name, root, task, **options):
    data = DATASETS.find(name)(root=str(root), image_size=32, **options)
    data.prepare_for(task_named(task))
    return data.dataset


@pytest.mark.parametrize(
    ("name", "task", "expected"),
    [
        ("plantclef", "detect", (48, 6, 6)),
        ("chrysanthemum", "detect", (36, 18, 6)),
        ("tjau10", "classify", (36, 12, 12)),
        ("five_flowers", "classify", (42, 9, 9)),
    ],
)
def test_each_set_has_its_papers_split(tmp_path, name, task, expected):
    for seed in range(60):
        write(
            write(tmp_path / "abc"[seed % 3] / f"{seed}.jpg", noise(seed)).with_suffix(".xml"), BOX
        )
    counts = Counter(splits(read(name, tmp_path, task)).values())
    sizes = counts["train"], counts["val"], counts["test"]
    assert sizes == pytest.approx(expected, rel=0.15, abs=1)  # the slack of a stable split


def test_the_green_walls_stages_share_one_split(tmp_path):
    for seed in range(45):
        image = write(tmp_path / ("clear" if seed % 3 else "blurry") / f"{seed}.jpg", noise(seed))
        if seed % 3:
            write(image.with_suffix(".xml"), BOX)
            write(image.with_suffix(".json"), OUTLINE)
    gate, *later = (
        read("green_wall", tmp_path, task) for task in ("classify", "semantic", "detect")
    )
    assert [d.class_names for d in later] == [["background", "greenery"], ["dry"]]
    expected = {n: split if "clear" in n else "excluded" for n, split in splits(gate).items()}
    assert splits(later[0]) == splits(later[1]) == expected and len(set(expected.values())) == 4


def oxford17(_, folder):
    for number in (1, 80, 81, 1360):
        write(folder / f"jpg/image_{number:04}.jpg", noise(number))
    lists = {"trn1": [1, 2, 81], "val1": [80], "tst1": [1360]}
    savemat(folder / "datasplits.mat", {key: np.array([own]) for key, own in lists.items()})


def test_a_download_happens_only_on_request_and_never_half(tmp_path, monkeypatch):
    def cut_off(self, folder):
        oxford17(self, folder)
        raise OSError("connection lost")

    root = tmp_path / "sets/oxford"
    monkeypatch.setattr(Oxford17, "fetch", cut_off)
    with pytest.raises(lp.UserError, match="does not exist"):
        read("oxford17", root, "classify")
    with pytest.raises(lp.UserError, match="connection lost"):
        read("oxford17", root, "classify", download=True)
    assert not list(root.parent.iterdir())
    monkeypatch.setattr(Oxford17, "fetch", oxford17)
    dataset = read("oxford17", root, "classify", download=True)
    found = [(sample.label, sample.split) for sample in dataset.samples]
    assert found == [(0, "train"), (0, "val"), (1, "train"), (16, "test")]
    assert "1356 of 1360" in said(dataset)
    with pytest.raises(lp.UserError, match="not public"):
        read("tjau10", tmp_path / "private", "classify", download=True)


def test_a_named_set_trains_from_the_command_line(cli, refusal, tmp_path):
    root, fit = yolo_folder(tmp_path / "data", [("", 20)]), ["fit", "-c", "mae_yolo", *QUICK]
    assert "16 train, 2 val, 2 test" in cli(
        *fit, "--data=flowers13", "--data.root", root, "--out=run"
    )
    saved = yaml.safe_load(Path("run/config.yaml").read_text())["data"]["init_args"]
    assert saved["split_shares"] == [8, 1, 1] and "mosaic" in saved["augment"]
    assert cli("test", "run").startswith("2 images")
    assert "Did you mean 'flowers13'" in refusal(*fit, "--data", "flowers12")
    assert "needs --data.root" in refusal(*fit, "--data", "flowers13")
