"""Scores and splits that know which images trained a model."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import lightning_plants as lp
from helpers import class_folders, noise, write

SMALL = {
    "model": {"backbone": "resnet_light", "backbone_options": {"width": 4}, "pretrained": False},
    "data": {"image_size": 32},
    "trainer": {"max_epochs": 1},
}


@pytest.fixture
def first(tmp_path):
    return lp.fit("classify", class_folders(tmp_path / "set", 12), out="first", **SMALL)


def copy(names, folder, change=None):
    for number, name in enumerate(names):
        path = Path(folder, Path(name).parent, f"x{number}{folder}.jpg")
        source = Path("set", name)
        write(path, change(Image.open(source)) if change else source.read_bytes())


def test_a_lone_model_file_leaves_out_its_training_images_and_their_resized_copies(first):
    model, split = shutil.copy(first.path / "model.safetensors", "alone.safetensors"), first.split
    copy(split["train"][::6], "mixed", lambda image: image.resize((200, 150)))
    with pytest.raises(lp.UserError, match="trained this model.*include_trained"):
        lp.test(model, "mixed")
    assert "trained_images" not in lp.test(model, "mixed", include_trained=True)
    for name in [*split["test"], *split["train"][1:6]]:
        write(Path("mixed", name), Path("set", name).read_bytes())
    scores = lp.test(model, "mixed")
    assert scores["trained_images"] == (count := 5 + len(split["train"][::6]))
    assert f"{count} images that trained this model" in str(scores)
    assert scores["acc1"] == pytest.approx(first.metrics["test"]["acc1"])


def test_a_run_inherits_the_split_and_the_lineage_of_its_weights_after_a_move(first):
    Path("set").rename("moved")
    for seed in range(100, 112):
        write(Path(f"moved/weed/w{seed}.jpg"), noise(seed))
    settings = SMALL | {"data": {"image_size": 32, "split_seed": 7}}
    second = lp.fit("classify", "moved", **settings | {"model": {"weights": first}})
    assert first.side_by_name.items() < second.side_by_name.items()
    assert {side for name, side in second.side_by_name.items() if "weed" in name} == set(
        first.split
    )

    class_folders(Path("other"), 6, first_seed=200)
    third = lp.fit("classify", "other", **SMALL | {"model": {"weights": first}})
    shutil.rmtree(first.path)
    ferns = shutil.copytree("moved", "again", ignore=shutil.ignore_patterns("weed"))
    assert lp.test(third, ferns)["trained_images"] == sum(
        side == "train" for name, side in second.side_by_name.items() if "weed" not in name
    )


def test_photos_that_were_added_since_are_named(first, capsys):
    write(Path("set/weed/new.jpg"), noise(99))
    held_out = Path("set", first.split["val"][0])
    shutil.copy(held_out, held_out.with_stem("copy"))  # which a run would have left out
    assert lp.test(first) == pytest.approx(first.metrics["test"])
    assert "added since the run are not scored" in (printed := capsys.readouterr().err)
    assert "`root`: weed/new.jpg" in printed


def test_a_stored_runs_config_repeats_its_split_however_that_was_drawn(first):
    split = first.split
    split["val"], split["test"] = split["test"], split["val"]
    write(first.path / "split.json", json.dumps(split))
    assert lp.fit(first.path / "config.yaml").split == split
    assert lp.fit(first.path / "config.yaml", data={"split_seed": 3}).split != split
