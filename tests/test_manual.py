"""The manual's examples, run as they stand."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch

import lightning_plants as lp
from helpers import QUICK, REPO, blocks, class_folders, noise, write, yolo_folder
from lightning_plants.cli.main import COMMANDS, main
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.inference import video

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(REPO.glob("docs/*.md")))]
TESTED_ABOVE = "docs/extending.md", "docs/data-sets.md"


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


def test_links_lead_somewhere_and_the_reference_has_every_name():
    for page in (REPO / name for name in PAGES):
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            assert anchor in [
                re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles
            ], page
    reference = (REPO / "docs/reference.md").read_text("utf-8")
    assert [name for name in (*COMMANDS, *lp.__all__) if f"`{name}" not in reference] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if commands(p) and p not in TESTED_ABOVE])
def test_a_pages_commands_run_in_small_form(cli, run, tmp_path, monkeypatch, page):
    """On small synthetic folders of the names that the page uses, with one short epoch each."""
    listed = commands(page)
    monkeypatch.setattr("lightning_plants.datamodules.synthetic.sample.HELD_OUT_SCENES", 12)
    monkeypatch.setattr("lightning_plants.runs.series.call", main)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr(video, "still", lambda _: noise(0))
    for name in ("photos", "boxes", "mosaics", "next_season", "field"):
        yolo_folder(tmp_path / name, [("train", 6), ("val", 3), ("test", 3)], "[clover, grass]")
    shutil.copytree(sample_folder(6, subject="wall"), "wall")
    class_folders(tmp_path / "species", 10)
    write(tmp_path / "new.jpg", noise(0))
    writer = video.VideoWriter(tmp_path / "row.mp4", 10, (80, 60))
    writer.add(noise(0))
    writer.close()
    for name in ("runs/mine", "runs/other") if listed[0][0] not in ("fit", "audit") else ():
        shutil.copytree(run, name)

    small = ["--model.pretrained=false", "--trainer.max_epochs=1", "--data.image_size=64"]
    narrow = {"width": 16, "depth": 1, "num_heads": 2}
    for words in listed:
        if "--trainer.devices" in words or "cwfid" in words:  # test_devices and test_real_sets
            continue
        if words[0] in ("fit", "sweep", "crossval"):
            words += small + ["--folds=2"] * (words[0] == "crossval")
            if "mae" in words[2] and "--model.weights" not in words:
                words.append(f"--model.backbone_options={narrow}")
            words += [f"--model.head_options={narrow}"] * (words[2] == "mae_pretrain")
        elif words[0] == "profile":
            words += ["--images=1", *["--data.image_size=64"] * (words[1] == "-c")]
        elif words[0] == "deficit" and "0" in words:
            words += ["--rounds=1", "--hours=0-24", "--retries=0", "--out=watched"]
        threads = torch.get_num_threads()
        assert cli(*words), words
        torch.set_num_threads(threads)
    for code in blocks(page, "python") if page == "README.md" else ():
        exec(code, {})
