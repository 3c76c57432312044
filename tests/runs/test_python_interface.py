"""The functions give what the commands do, and speak Python."""

import ast
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback
from safetensors.torch import load_file

import lightning_plants as lp
from helpers import (
    QUICK,
    class_folders,
    noise,
    python,
    snapshot,
    source_files,
    table,
    write,
    yolo_folder,
)
from lightning_plants.cli.main import main
from lightning_plants.core.messages import spelled
from lightning_plants.datamodules.synthetic.sample import sample_folder

MODEL = {
    "backbone": "vit_tiny_mae",
    "backbone_options": {"width": 32, "depth": 1, "num_heads": 2},
    "neck_options": {"widths": (8, 8, 8)},
    "pretrained": False,
}
SETTINGS = {
    "model": MODEL,
    "data": {"image_size": 64, "sample_scenes": 32},
    "trainer": {"max_epochs": 2},
}
CLASSIFIER = {
    "model": {"pretrained": False},
    "data": {"image_size": 32},
    "trainer": {"max_epochs": 1},
}


@pytest.fixture
def root(tmp_path):
    return yolo_folder(tmp_path / "data")


def assert_same_weights(first, second):
    weights = (load_file(Path(run, "model.safetensors")) for run in (first, second))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_fit_gives_the_commands_weights_and_config(cli, root):
    cli("fit", "-c", "mae_yolo", *QUICK, "--data.root", root, "--seed_everything=7", "--out=typed")
    run = lp.fit("mae_yolo", root, out="called", seed=7, **SETTINGS)
    assert_same_weights(run, "typed")
    assert run.config == lp.Run("typed").config and run.path == Path("called")
    assert run.metrics == json.loads(Path("called/metrics.json").read_text())
    assert run.history["epoch"].tolist() == [1, 2] and run.model.class_names == ["weed", "crop"]
    assert run.scores.loc[("val", "map50"), "value"] == run.metrics["val"]["map50"]


def test_objects_act_and_ctrl_c_can_be_resumed(root):
    def fit(out, *callbacks, **options):
        model = MODEL | {"optimizer": torch.optim.NAdam}
        data = {"image_size": 64, "batch_size": 2, "augment": ["flip", darker]}
        trainer = {"max_epochs": 9, "callbacks": [*callbacks, EarlyStopping("val/loss", 99, 2)]}
        return lp.fit("mae_yolo", root, out=out, model=model, data=data, trainer=trainer, **options)

    def darker(batch, rng):
        calls.append(1)
        return batch.images * rng.uniform(0.5, 1, 1)

    def interrupt(trainer, *_):
        if trainer.global_step == 4:
            os.kill(os.getpid(), signal.SIGINT)

    calls, handler = [], signal.getsignal(signal.SIGINT)
    whole = fit("whole")
    assert len(whole.history) == 3 and len(calls) >= 9
    assert whole.settings("model")["optimizer"] == "custom"
    with pytest.raises(KeyboardInterrupt):
        fit("stopped", LambdaCallback(on_train_batch_end=interrupt))
    assert signal.getsignal(signal.SIGINT) is handler
    assert_same_weights(fit("stopped", resume=True), whole)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lp.Detector(), "Name a `backbone`, or give `weights`"),
        (lambda: lp.PlantData(batch_size=0), "`batch_size` is 0"),
        (lambda: lp.fit("detect", model={"lr": -1}), '`model["lr"]` is -1'),
        (lambda: lp.fit("detect", model={"lr": "fast"}), '`model["lr"]` takes float'),
        (lambda: lp.fit("detect", data={"imagesize": 9}), 'Did you mean `data["image_size"]`'),
        (lambda: lp.fit("detect", out=write(Path("a/b"), "").parent), "Give another `out`"),
        (lambda: lp.fit("detect", seed=-1), "`seed` is -1"),
        (lambda: lp.validate("a", threshold=2), "`threshold` is 2"),
        (lambda: lp.validate("a", grup_by="x"), "Did you mean 'group_by'"),
        (lambda: lp.crossval("detect", folds=1), "`folds` is 1"),
        (lambda: lp.crossval("detect", model={"optimizer": torch.optim.SGD}), "plain data"),
        (lambda: lp.Run("nowhere"), "is not a run"),
    ],
)
def test_messages_name_settings_as_python_spells_them(call, words):
    with pytest.raises(lp.UserError) as refusal:
        call()
    assert words in str(refusal.value) and not re.search(r"--\w|lightning ", str(refusal.value))


def test_every_flag_in_a_message_has_a_python_spelling():
    left = set()
    for file in source_files():
        if "cli" not in file.parts:
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                name = getattr(getattr(node, "func", None), "id", "")
                if name in ("require", "UserError", "Fault", "check_range", "say", "warn"):
                    texts = (x.value for x in ast.walk(node) if isinstance(x, ast.Constant))
                    flags = (re.findall(r"--[a-z]\w+(?![\w.])", spelled(str(x))) for x in texts)
                    left |= {(file.name, flag) for found in flags for flag in found}
    assert not left


def test_scores_and_audits_are_what_json_prints(cli, run, root):
    for name in ("validate", "test"):
        printed = json.loads(cli(name, run, "--json"))
        assert getattr(lp, name)(lp.Run(run)) == printed and "map50/grass" in printed
    assert str(lp.validate(lp.load(run))) + "\n" == cli("validate", run)
    assert json.dumps(lp.audit(root)) + "\n" == cli("audit", root, "--json")
    assert "regress" in lp.available()["tasks"]
    assert (
        lp.profile(run, images=1)["macs"]
        == json.loads(cli("profile", run, "--images=1", "--json"))["macs"]
    )


def test_scoring_leaves_the_threshold_alone(run):
    model, before = lp.load(run), snapshot(run)
    threshold = model.threshold
    assert lp.validate(model, threshold=0.9)["recall"] < lp.validate(model)["recall"]
    assert model.threshold == threshold and snapshot(run) == before


def test_results_tabulate_save_and_plot_as_the_command_does(cli, run, tmp_path):
    for file in sample_folder(256).glob("val/val0000[0-5].jpg"):
        write(tmp_path / "photos/a" / file.name, file.read_bytes())
    write(tmp_path / "photos/broken.jpg", "no photo")
    write(tmp_path / "photos/large.jpg", noise(0, (3000, 1500)))
    results = lp.Run(run).model.predict("photos")
    formats = "coco,yolo,voc,labelme"
    assert (
        main(["predict", str(run), "photos", "--out=typed", f"--format={formats}", "--draw"]) == 3
    )
    saved, typed = snapshot(results.save("saved", formats, draw=True)), snapshot(Path("typed"))
    assert {name for name in typed if saved[name] != typed[name]} == {"made_by.json"}
    frame, rows = results.to_pandas(), table("typed/objects.csv")
    assert (
        isinstance(results, list) and len(frame) == len(rows) > 0 and list(frame) == list(rows[0])
    )
    assert len(results[:3].to_pandas(by_image=True)) == 3
    assert results[0].plot().size == results[0].size
    assert next(r for r in results if "large" in r.source).plot().size == (2048, 1024)
    job = lp.predict(run, "photos")
    assert (job["images"], job["unreadable"], job.is_complete) == (7, ["broken.jpg"], False)


def test_numbered_classes_are_matched_by_name_not_by_position(cli, refusal, tmp_path):
    class_folders(tmp_path / "grades", 9, names="012")
    run = lp.fit("shufflenet", "grades", **CLASSIFIER)
    shifted = class_folders(tmp_path / "shifted", 2, names="123", first_seed=50)
    assert "has the classes 3, but" in refusal("test", run, "--data.root", shifted)
    with pytest.raises(lp.UserError, match="has the classes 3, but"):
        lp.test(run, shifted)
    shutil.rmtree(shifted / "3")
    hits = [Path(result.source).parent.name == result.name for result in run.model.predict(shifted)]
    scores = lp.test(run, shifted)
    assert (
        scores["acc1"] == sum(hits) / 4 and {"f1/1", "f1/2"} <= set(scores) and "f1/0" not in scores
    )


def test_starting_from_a_runs_weights_builds_its_neck_and_head(run, root, capsys):
    saved = lp.load(run).model.architecture
    assert lp.Detector(weights=run).blueprint.architecture == saved
    short = {"data": {"image_size": 64}, "trainer": {"max_epochs": 1}}
    later = lp.fit("detect", root, model={"weights": lp.Run(run)}, **short)
    assert later.model.model.architecture == saved
    assert "backbone and pyramid and neck from" in capsys.readouterr().out
    other = lp.fit("detect", root, model={"weights": run, "head": "gfl"}, **short)
    assert other.model.model.architecture.neck_options == {"width": 64, "norm": True}


def test_an_error_in_a_users_part_keeps_its_traceback(cli, refusal, tmp_path, capsys, monkeypatch):
    write(tmp_path / "faulty.py", "def make():\n    return int('seven')\n")
    with pytest.raises(ValueError, match="seven") as raised:
        cli("fit", "-c", "mae_yolo", "--model.backbone=faulty:make", "--data.sample_scenes=32")
    assert raised.traceback[-1].path.name == "faulty.py"
    monkeypatch.setenv("LIGHTNING_PLANTS_DEBUG", "0")
    assert "Traceback" not in refusal("validate", "nowhere")
    assert main(["validate", "nowhere", "--debug"]) == 2 and "Traceback" in capsys.readouterr().err


@pytest.mark.slow
def test_crossval_sweep_compare_explain_and_export(tmp_path):
    root = class_folders(tmp_path / "data", 18)
    folds = lp.crossval("shufflenet", root, folds=2, **CLASSIFIER)
    assert folds == json.loads((folds.path / "crossval.json").read_text()) | {
        "intervals": folds["intervals"]
    }
    swept = lp.sweep("shufflenet", root, grid={"model.lr": [0.01, 0.1]}, **CLASSIFIER)
    runs = [lp.Run(path) for path in sorted(swept.path.glob("*-seed0"))]
    assert [run.settings("model")["lr"] for run in runs] == [0.01, 0.1]
    compared = lp.compare(runs)
    assert [x["scores"] for x in compared["val"]["runs"]] == [
        x["scores"] for x in swept["val"]["runs"]
    ]
    photo = next(root.glob("*/*.jpg"))
    assert Path(lp.explain(runs[0], photo)["page"]).is_file()
    (exported,), (original,) = (
        m.predict(photo) for m in (lp.load(lp.export(runs[0])), runs[0].model)
    )
    assert exported.scores == pytest.approx(original.scores, abs=1e-3)


@pytest.mark.slow
def test_a_script_trains_twice_on_two_ranks_and_runs_once(root):
    settings = SETTINGS | {"trainer": {"max_epochs": 1, "devices": 2, "accelerator": "cpu"}}
    call = f"print('got', lp.fit('mae_yolo', {str(root)!r}, **{settings!r}).path)\n"
    write(Path("script.py"), "import lightning_plants as lp\n" + 2 * call)
    printed = python("script.py")
    assert re.findall(r"got (.*)", printed) == ["runs/mae_yolo-1", "runs/mae_yolo-2"]
    assert printed.count("2 x cpu") == 2
