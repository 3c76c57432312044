import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import lightning_plants as lp
from helpers import QUICK, REPO, python, table, write, yolo_folder
from lightning_plants.core.losses import divided
from lightning_plants.heads.yolo import YoloHead

FIT = ["fit", "-c", "mae_yolo", *QUICK]


def test_the_run_folder_follows_the_design(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert set(metrics) == {"val", "test", "seconds", "train_images_per_second", "intervals"}
    assert metrics["intervals"]["val"]["map"][0] < metrics["val"]["map"]
    assert {"map", "map50", "map75", "loss", "map50/grass"} <= set(metrics["val"])
    rows = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    assert [row["epoch"] for row in rows] == ["1", "2", "3", "4"]
    assert 0 < float(rows[0]["seconds"]) < float(rows[-1]["seconds"]) <= metrics["seconds"]
    best = max(float(row["val/map"]) for row in rows)
    assert best > 0.02 and metrics["val"]["map"] == pytest.approx(best, abs=0.01)
    split = json.loads((run / "split.json").read_text())
    assert {name: len(own) for name, own in split.items()} == {
        "train": 256,
        "val": 120,
        "test": 120,
    }
    checkpoint = torch.load(run / "checkpoints/last.ckpt", weights_only=True)
    assert (checkpoint["epoch"], checkpoint["format_version"]) == (3, 3)
    assert "synthetic sample" in (run / "report.html").read_text()


@pytest.mark.reports
def test_the_saved_config_reruns_the_run_into_a_new_folder(cli):
    lines = cli(*FIT).splitlines()
    assert "synthetic sample" in lines[0]
    assert any("img/s" in line and "left" in line and "box" in line for line in lines)
    end = next(number for number, line in enumerate(lines) if line.startswith("Finished in"))
    assert "AP50" in lines[end + 1] and "95% intervals" in lines[end + 2]
    assert "runs/mae_yolo-1" in lines[-1] and "report.html" in lines[-1]
    cli("fit", "-c", "runs/mae_yolo-1/config.yaml", "--out", "again")
    first, again = (load_file(f"{run}/model.safetensors") for run in ("runs/mae_yolo-1", "again"))
    torch.testing.assert_close(first, again, atol=0, rtol=0)
    assert "runs/mae_yolo-2" in cli(*FIT, "--trainer.max_epochs=1")


def test_early_stopping_stops_and_a_csv_logger_writes(cli, tmp_path):
    stopping = (
        "{class_path: EarlyStopping, init_args: {monitor: val/loss, patience: 2, min_delta: 99}}"
    )
    logger = "{class_path: CSVLogger, init_args: {save_dir: own}}"
    options = (
        f"--trainer.callbacks={stopping}",
        f"--trainer.logger={logger}",
        "--trainer.max_epochs=9",
    )
    cli(*FIT, "--data.root", yolo_folder(tmp_path / "data"), "--out=run", *options)
    history, logged = table("run/metrics.csv"), table("own/lightning_logs/version_0/metrics.csv")
    assert len(history) == 3
    for key in ("train/loss", "val/loss", "val/map"):
        values = [float(row[key]) for row in logged if row[key]]
        assert values == pytest.approx([float(row[key]) for row in history], rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        ["--trainer.precision=bf16-mixed"],  # with clipping and a fused optimiser
        ["--trainer.accumulate_grad_batches=2", "--data.batch_size=1"],
        ["--model.optimizer=rmsprop", "--trainer.check_val_every_n_epoch=5"],
        ["--model.optimizer=sgd", "--trainer.num_sanity_val_steps=1", "--trainer.max_steps=1"],
        ["--trainer.fast_dev_run=true"],
        ["--trainer.limit_val_batches=0", "--trainer.enable_checkpointing=false"],
    ],
    ids=str,
)
def test_a_folder_with_empty_images_trains_under_lightnings_options(cli, tmp_path, options):
    root = yolo_folder(tmp_path / "data")
    write(root / "labels/train/a.txt", "")
    (root / "labels/train/b.txt").unlink()
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    assert "synthetic" not in cli(*FIT, "--data.root", root, "--out=run", *options)
    assert lp.load("run").class_names == ["weed", "crop"]
    assert "test" not in json.loads(Path("run/metrics.json").read_text())
    assert before == {path: path.stat().st_mtime_ns for path in root.rglob("*")}


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(refusal, monkeypatch):
    loss, steps = YoloHead.loss, []

    def spoilt(self, features, targets):
        steps.extend([1] * self.training)
        factor = float("nan") if len(steps) > 3 else 1
        return {name: x * factor for name, x in divided(loss(self, features, targets)).items()}

    monkeypatch.setattr(YoloHead, "loss", spoilt)
    message = refusal(*FIT, "--trainer.max_epochs=9", "--out=run")
    assert "NaN in epoch 2" in message and "last.ckpt (epoch 1)" in message
    saved = torch.load("run/checkpoints/last.ckpt")["state_dict"] | load_file(
        "run/model.safetensors"
    )
    assert all(tensor.isfinite().all() for tensor in saved.values())


def test_wandb_gets_the_config_curves_and_scores_offline_and_no_photos():
    from wandb.proto.wandb_internal_pb2 import Record

    script = "import sys; from lightning_plants.cli.main import main; code = main(sys.argv[1:])\n"
    script += "sys.exit(code or 'cv2' in sys.modules)"
    logged_out = {name: value for name, value in os.environ.items() if name != "WANDB_MODE"}
    python("-c", script, *FIT, "--out=run", env=logged_out, stdin=subprocess.DEVNULL)
    (folder,) = Path("run/wandb").glob("offline-run-*")
    config, history, sent = {}, [], b""
    for payload in wandb_payloads(next(folder.glob("*.wandb")).read_bytes()):
        record, sent = Record.FromString(payload), sent + payload
        assert not (record.HasField("stats") or record.environment.args or record.environment.host)
        config |= wandb_items(record.config.update)
        history += [wandb_items(record.history.item)] * record.HasField("history")
    assert config["model"] == yaml.safe_load(Path("run/config.yaml").read_text())["model"]
    assert not list(folder.rglob("requirements.txt")) and b"--out" not in sent
    assert sys.executable.encode() not in sent and not config["data"]["init_args"]["root"]
    rows = list(csv.DictReader(Path("run/metrics.csv").read_text().splitlines()))
    for key in ("train/loss_box", "val/map50"):
        logged = {row["epoch"]: row[key] for row in history if key in row}
        in_file = {int(row["epoch"]): float(row[key]) for row in rows}
        assert logged == pytest.approx(in_file, rel=1e-6)  # Lightning logs in float32
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["test"]["map50"] in [row.get("best/test/map50") for row in history]
    sent = {path.name.split("_")[0] for path in folder.glob("files/media/images/report/*")}
    assert {"training", "precision", "counting"} <= sent and not {"worst", "augmented"} & sent
    assert len(list(folder.rglob("*.png"))) == len(list(Path("run/figures").glob("*.svg")))


def wandb_payloads(log):
    """The records of a LevelDB log: 32 KiB blocks of pieces, each behind a 7-byte header."""
    at, pieces = 7, b""
    while at + 7 <= len(log):
        if -at % 32768 in range(1, 7):
            at += -at % 32768
        length, kind = int.from_bytes(log[at + 4 : at + 6], "little"), log[at + 6]
        pieces += log[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):  # a whole record, or its last piece
            yield pieces
            pieces = b""


def wandb_items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@pytest.mark.slow
def test_the_main_job_learns_the_sample_offline():
    command = ["-m", "lightning_plants", "fit", "-c", REPO / "configs/mae_yolo.yaml", "--out=run"]
    python(*command, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert min(metrics["val"]["map50"], metrics["test"]["map50"]) >= 0.8
