import json
import shutil

import pytest

from helpers import QUICK, noise, write, yolo_folder
from lightning_plants.datamodules.synthetic.sample import sample_folder


@pytest.mark.parametrize(("command", "split"), [("validate", "val"), ("test", "test")])
def test_scores_repeat_those_of_the_run(cli, run, command, split):
    saved = json.loads((run / "metrics.json").read_text())[split]
    assert json.loads(cli(command, run, "--json")) == pytest.approx(saved, abs=1e-4)
    assert "grass" in cli(command, run / "model.safetensors")


def test_other_data_is_matched_by_class_name_and_scored_whole(cli, refusal, run, tmp_path):
    root = shutil.copytree(sample_folder(256) / "val", tmp_path / "new")
    for label in root.glob("*.txt"):
        rows = label.read_text().splitlines()
        label.write_text("".join(f"{2 - int(row[0])}{row[1:]}\n" for row in rows))
    write(root / "classes.txt", "rosette\ngrass\nclover\n")
    saved = json.loads((run / "metrics.json").read_text())["val"]
    assert json.loads(cli("test", run, "--data.root", root, "--json")) == pytest.approx(
        saved, abs=1e-4
    )
    write(root / "classes.txt", "thistle\ngrass\nclover\n")
    assert "thistle" in refusal("test", run, "--data.root", root)


def test_a_made_split_holds_when_the_folder_grows_or_moves(cli, refusal, tmp_path):
    root = yolo_folder(tmp_path / "data", [("", 14)])
    cli("fit", "-c", "mae_yolo", *QUICK, "--data.root", root, "--out=run")
    held_out = json.loads((tmp_path / "run/split.json").read_text())["test"]
    moved = yolo_folder(root, [("", 20)]).rename(tmp_path / "moved")
    assert "does not exist" in refusal("test", "run")
    assert cli("test", "run", "--data.root", moved).startswith(f"{len(held_out)} images")
    for seed, photo in enumerate(yolo_folder(root, [("", 14)]).glob("images/*"), 100):
        write(photo, noise(seed))
    next_season = root.rename(tmp_path / "same names")
    assert cli("test", "run", "--data.root", next_season).startswith("14 images")
    (moved / held_out[0]).unlink()
    assert held_out[0] in refusal("test", "run", "--data.root", moved)


def test_what_cannot_be_scored(refusal, run, tmp_path):
    assert "no test split" in refusal("test", run, "--data.root", yolo_folder(tmp_path / "data"))
    assert "--data.root" in refusal("validate", shutil.copy(run / "model.safetensors", tmp_path))
    assert "Did you mean '--json'" in refusal("validate", run, "--jsn")
