"""The manual's examples, run as they stand."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import lightning_plants as lp
from helpers import QUICK, REPO, blocks, class_folders, noise, python, table, write, yolo_folder
from lightning_plants.cli.main import COMMANDS, main
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.inference import video

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(REPO.glob("docs/*.md")))]
TESTED_ABOVE = "docs/extending.md", "docs/data-sets.md", "docs/measuring.md", "docs/surveys.md"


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


def test_an_augmentation_of_ones_own(cli, tmp_path):
    write(tmp_path / "shading.py", blocks("docs/extending.md", "python")[1])
    for name, augment in {"plain": "[flip]", "shaded": "[flip,shading:shade]"}.items():
        cli(
            "fit",
            "-c",
            "mae_yolo",
            *QUICK,
            "--data.root",
            yolo_folder(tmp_path / "a"),
            f"--data.augment={augment}",
            f"--out={name}",
        )
    assert lp.Run("plain").history["train/loss"][0] != lp.Run("shaded").history["train/loss"][0]


@pytest.mark.slow
def test_a_task_from_outside_the_package(tmp_path):
    """In processes of their own, which know nothing of it but what the commands name."""
    write(tmp_path / "grades.py", blocks("docs/extending.md", "python")[2])
    for seed in range(45):
        write(
            tmp_path / f"species/{seed % 3}/{noise(seed).getpixel((0, 0))[0]}x{seed}a.png",
            noise(seed).point(lambda x, grade=seed % 3: x // 3 + 80 * grade),
        )
    fit, predict = (
        ["-m", "lightning_plants", *words] for words in commands("docs/extending.md")[2:]
    )
    small = (
        "--model.backbone=resnet_light",
        "--model.backbone_options.width=8",
        "--data.image_size=32",
    )
    assert "grade error" in python(
        *fit, *small, "--model.pretrained=false", "--trainer.max_epochs=20"
    )
    assert lp.Run("runs/grades").metrics["val"]["grade_error"] < 0.3
    assert "grade error" in Path("runs/grades/report.html").read_text("utf-8")
    python("-m", "lightning_plants", "export", "runs/grades", "--model.head=grades:GradeHead")
    python(*predict)
    rows = table("runs/predict-1/grades.csv")
    assert sum(round(float(row["grade"])) == int(row["image"][0]) for row in rows) > 40
    with pytest.raises(lp.UserError, match="task 'grade', which is not installed"):
        lp.load("runs/grades")


def shortened(code):
    """An example with one epoch, and no download."""
    code = code.replace(
        '"photos", trainer=',
        '"photos", model={"pretrained": False}, data={"image_size": 64}, trainer=',
    )
    return re.sub(r"(max_epochs\W+)30", r"\g<1>2", code).replace(
        "pretrained=True", "pretrained=False"
    )


@pytest.mark.filterwarnings("ignore")
def test_the_python_pages_examples(tmp_path, capsys):
    yolo_folder(tmp_path / "photos")
    write(tmp_path / "a.jpg", noise(0))
    names = {}
    for code in blocks("docs/python.md", "python"):
        exec(shortened(code), names)
    assert lp.load("pears.safetensors").class_names == ["weed", "crop"]
    assert "images/train/a.jpg train" in capsys.readouterr().out
    assert Path("found/predictions.json").is_file() and names["task"].monitor == "kappa"


@pytest.mark.slow
def test_ten_lines_from_a_folder_to_a_plot_and_a_table_in_a_notebook(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    yolo_folder(tmp_path / "photos")
    code = blocks("docs/python.md", "python")[0]
    assert len(code.splitlines()) <= 10
    cells = map(nbformat.v4.new_code_cell, [shortened(code), "run", "table", "lp.validate(run)"])
    notebook = nbformat.v4.new_notebook(cells=list(cells))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    first, run, frame, scores = (cell.outputs for cell in notebook.cells)
    printed = "".join(output.get("text", "") for output in first)
    assert "epoch 2/2" in printed and not re.search(r"--\w|\x1b|Warning", printed), printed
    assert sum("image/png" in output.get("data", ()) for output in first) == 2  # curve and photo
    assert "<table" in run[0].data["text/html"] and "map50" in run[0].data["text/html"]
    assert "<table" in frame[0].data["text/html"] and "score" in frame[0].data["text/html"]
    assert "AP50" in scores[-1].data["text/plain"]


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
    monkeypatch.setattr("lightning_plants.runs.processes.call", main)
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
        assert cli(*words), words
    for code in blocks(page, "python") if page == "README.md" else ():
        exec(code, {})
