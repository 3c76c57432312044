"""The manual's examples, run as they stand."""

import re
import shlex
from pathlib import Path

import pytest

import lightning_plants as lp
from helpers import QUICK, blocks, noise, write, yolo_folder
from lightning_plants.datamodules.synthetic.scenes import draw_scene


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("lightning ")]


def test_a_backbone_in_under_20_lines_trains_and_loads(cli, tmp_path):
    code = blocks("docs/extending.md", "python")[0]
    assert len(code.splitlines()) < 20
    write(tmp_path / "leafnet.py", code)
    fit, validate = commands("docs/extending.md")[:2]
    cli(*fit, "--trainer.max_epochs=3", "--data.sample_scenes=256")
    assert float(re.search(r"AP50 (\S+)", cli(*validate))[1]) > 0.2
    assert len(lp.load("runs/leafnet").predict(draw_scene(1).image)[0])


def test_a_data_set_of_ones_own(cli, tmp_path):
    write(tmp_path / "my_sets.py", blocks("docs/data-sets.md", "python")[0])
    yolo_folder(tmp_path / "orchard", [("", 10)])
    for file in list(Path("orchard").glob("*/*")):
        file.rename(file.with_stem(f"tree{ord(file.stem) // 2}{file.stem}"))
    assert "groups by" in cli(*commands("docs/data-sets.md")[-1], *QUICK)


@pytest.mark.filterwarnings("ignore")
def test_training_and_predicting_from_python(tmp_path, capsys):
    yolo_folder(tmp_path / "photos")
    write(tmp_path / "a.jpg", noise(0))
    for code in blocks("docs/python.md", "python"):
        exec(code.replace("max_epochs=30", "max_epochs=1").replace("True", "False"), {})
    assert lp.load("pears.safetensors").class_names == ["weed", "crop"]
    assert "images/train/a.jpg train" in capsys.readouterr().out
