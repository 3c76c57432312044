"""Stopping and going on, in this process. test_kills.py does it to real ones."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from lightning.pytorch.loggers import CSVLogger
from safetensors.torch import load_file

import lightning_plants as lp
from helpers import QUICK, noise, snapshot, table, write, yolo_folder
from lightning_plants.cli.main import main
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.training.module import PlantModule

FIT = "fit", "-c", "mae_yolo", *QUICK, "--data.root=data", "--data.batch_size=2"
SAMPLE = "--data.sample_scenes=20", "--data.batch_size=4", "--trainer.max_epochs=3"
JOBS = {
    "detector": ["mae_yolo", *QUICK, "--model.schedule=plateau", "--model.averaging=0.5"],
    "windows": [
        "detect",
        "--data.image_size=96",
        "--data.window=64",
        "--trainer.val_check_interval=2",
    ],
    "cached maps": [
        "detect",
        *QUICK[:2],
        "--model.neck=pca",
        "--model.head=agnostic",
        "--model.freeze=true",
        "--data.image_size=64",
        "--data.window=null",
    ],
    "masks": ["segment", "--data.image_size=64"],
    "autoencoder": ["mae_pretrain", "--trainer.accumulate_grad_batches=2", "--trainer.max_steps=8"],
    "probe": ["mae_probe"],
}


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.setattr("lightning_plants.datamodules.synthetic.sample.HELD_OUT_SCENES", 12)
    yolo_folder(tmp_path / "data")


@pytest.fixture
def during(monkeypatch):
    """Does something once, at the start of a hook's nth call."""

    def arrange(hook, nth, act):
        original, calls = getattr(PlantModule, hook), []

        def counted(*args, **kwargs):
            calls.append(1)
            if len(calls) == nth:
                act()
            return original(*args, **kwargs)

        monkeypatch.setattr(PlantModule, hook, counted)

    return arrange


@pytest.fixture
def stop(during, capsys):
    def run(*args, hook="on_after_backward", nth=4, number=signal.SIGTERM):
        during(hook, nth, lambda: signal.raise_signal(number))
        with pytest.raises(SystemExit) as end:
            main(list(args))
        assert end.value.code == 128 + number
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize("job", JOBS)
def test_stopped_anywhere_it_ends_with_the_same_weights_and_rows(cli, stop, job):
    fit = "fit", "-c", *JOBS[job], *SAMPLE, "--resume"
    cli(*fit, "--out=whole")
    for hook, nth in (
        ("on_after_backward", 2),
        ("validation_step", 1),
        ("on_validation_epoch_end", 1),
    ):
        assert "--out run --resume" in stop(*fit, "--out=run", hook=hook, nth=nth)
    command = stop(*fit, "--out=run", nth=1, number=signal.SIGINT).split("To go on: lightning ")[1]
    assert "Resuming run" in cli(*command.split())

    for read in (
        lambda run: load_file(f"{run}/model.safetensors"),
        lambda run: torch.load(f"{run}/checkpoints/last.ckpt")["state_dict"],
    ):
        torch.testing.assert_close(read("run"), read("whole"), atol=0, rtol=0)
    for ours, theirs in zip(table("run/metrics.csv"), table("whole/metrics.csv"), strict=True):
        same = [key for key in theirs if "second" not in key and theirs[key]]
        assert [float(ours[k]) for k in same] == pytest.approx(
            [float(theirs[k]) for k in same], rel=1e-4
        )


def test_a_job_script_can_always_pass_it(cli, stop):
    assert "Stopped by SIGTERM" in stop(*FIT, "--resume")
    assert "Resuming runs/mae_yolo-1 after epoch 2, batch 1" in cli(*FIT, "--resume")
    before = snapshot(Path("runs"))
    assert "finished already" in cli(*FIT, "--resume") and snapshot(Path("runs")) == before
    assert "runs/mae_yolo-2" in cli(*FIT, "--resume", "--model.lr=0.5")

    write(Path("bare/config.yaml"), "")  # killed as it claimed the folder
    assert "Finished" in cli(*FIT, "--resume", "--out=bare")


def test_changes_are_refused_by_name_and_a_move_is_not_one(cli, refusal, stop, tmp_path):
    stop(*FIT, "--out=run")
    before, resume = snapshot(tmp_path / "run"), (*FIT, "--out=run", "--resume")
    assert "fit --resume" in refusal(*FIT, "--out=run")
    assert "model.lr was" in refusal(*resume, "--model.lr=0.5")
    assert "model.backbone_options" in refusal(*resume, "--model.backbone_options.depth=2")
    for name, content in (
        ("labels/train/b.txt", "0 0.5 0.5 0.2 0.2"),
        ("images/val/z.jpg", noise(77)),
    ):
        write(Path(shutil.copytree("data", "other", dirs_exist_ok=True), name), content)
        assert Path(name).stem + ".jpg" in refusal(*resume, "--data.root=other")
    assert snapshot(tmp_path / "run") == before
    write(tmp_path / "mine/config.yaml", "my: settings")
    assert "exists already" in refusal(*FIT, "--out=mine", "--resume")
    with RunFolder(Path("run")).locked():
        assert "Another command" in refusal(*resume)
    assert "Finished" in cli(*resume, "--data.root", Path("data").rename("moved"))


def test_a_checkpoint_runs_no_code_and_a_newer_one_is_named(refusal, stop, tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    stop(*FIT, "--out=run")
    saved = torch.load(path := Path("run/checkpoints/last.ckpt"))
    cases = {
        "holds code": {"x": Planted()},
        "9.0, in a newer": {"format_version": 9, "written_by": "9.0"},
    }
    for words, more in (cases | {"on 4 devices": {"ranks": 4}}).items():
        torch.save(saved | more, path)
        assert words in refusal(*FIT, "--out=run", "--resume")
    path.write_bytes(path.read_bytes()[:999])
    assert "damaged" in refusal(*FIT, "--out=run", "--resume") and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_keeps_the_last_checkpoint(
    cli, refusal, during, monkeypatch, code
):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as disk:
        during("on_after_backward", 5, lambda: disk.setattr(os, "fsync", fail))
        message = refusal(*FIT, "--out=run", "--save_every=0")
    assert f"last.ckpt cannot be written ({os.strerror(code)})" in message and "--resume" in message
    assert not list(Path("run").rglob("*.partial"))
    assert "after epoch 2, batch 1" in cli(*FIT, "--out=run", "--resume")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_torchs_own_failed_write_names_the_full_disk(monkeypatch):
    from lightning_plants.training.callbacks.checkpoints import AtomicCheckpointIO

    monkeypatch.setattr(Path, "open", lambda *_: open("/dev/full", "wb", buffering=0))  # noqa: PTH123, SIM115
    with pytest.raises(lp.UserError, match="No space left"):
        AtomicCheckpointIO().save_checkpoint({"weights": torch.ones(10**5)}, "last.ckpt")


def test_a_photo_that_vanishes_is_named_and_the_run_goes_on_once_it_is_back(cli, refusal, during):
    during("on_train_epoch_start", 2, lambda: Path("data/images/train/c.jpg").rename("away.jpg"))
    message = refusal(*FIT, "--out=run", "--data.cache=none")
    assert "train/c.jpg: cannot be read" in message and "last.ckpt (epoch 1)" in message
    Path("away.jpg").rename("data/images/train/c.jpg")
    assert "Finished" in cli(*FIT, "--out=run", "--resume")


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="there is no SIGUSR1 here")
def test_slurms_signal_saves_and_requeues_and_the_new_job_goes_on(cli, stop, tmp_path, monkeypatch):
    write(tmp_path / "bin/scontrol", '#!/bin/sh\necho "$@" > asked\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "41")
    assert "queued again" in stop(*FIT, "--out=run", number=signal.SIGUSR1)
    assert Path("asked").read_text() == "requeue 41\n"
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert "Resuming" in cli(*FIT, "--out=run")


def test_loggers_get_each_epoch_once_and_their_failure_ends_nothing(
    cli, during, monkeypatch, caplog
):
    epochs = {"train/loss": [], "val/map": [], "seconds": []}
    logger = "--trainer.logger={class_path: CSVLogger, init_args: {save_dir: own}}"

    def log_metrics(self, metrics, step=None):
        for key in metrics.keys() & epochs.keys():
            epochs[key].append(metrics["epoch"])
        raise ConnectionError("unreachable")

    monkeypatch.setattr(CSVLogger, "log_metrics", log_metrics)
    fit = *FIT, logger, "--trainer.max_epochs=5", "--out=run", "--resume"
    during("on_train_epoch_start", 4, lambda: 1 / 0)  # with epoch 1 saved, and three logged
    with pytest.raises(ZeroDivisionError):
        cli(*fit)
    assert "after epoch 1" in cli(*fit) and list(epochs.values()) == [[1, 2, 3, 4, 5]] * 3
    assert [row["epoch"] for row in table("run/metrics.csv")] == list("12345")
    assert caplog.text.count("Training goes on") == 2


def test_wandb_goes_on_as_one_run_and_offline_if_it_is_unreachable(cli, stop, monkeypatch, caplog):
    import wandb

    def init(real=wandb.init, **options):
        if options["mode"] == "online":
            raise wandb.errors.CommError("unreachable")
        return real(**options)

    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setattr(wandb, "init", init)
    stop(*FIT, "--out=run")
    cli(*FIT, "--out=run", "--resume")
    ids = {path.stem for path in Path("run/wandb").glob("offline-run-*/*.wandb")}
    assert ids == {f"run-{Path('run/wandb/id').read_text()}"} and "unreachable" in caplog.text
    assert json.loads(Path("run/metrics.json").read_text())["val"]
    wandb.teardown()
