import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

import lightning_plants as lp
from helpers import QUICK, free_port
from lightning_plants.runs.training.devices import is_first_rank, launched_job

PROGRAM = [sys.executable, "-m", "lightning_plants"]
MAE = ["fit", "-c", "mae_pretrain", "--data.sample_scenes=33", "--trainer.accelerator=cpu"]


def start(*command, **variables):
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | variables
    return subprocess.Popen(
        command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def finish(*jobs):
    try:
        printed = [job.communicate(timeout=240)[0] for job in jobs]
    finally:
        for job in jobs:
            job.kill()
    assert not any(job.returncode for job in jobs), printed
    return printed


def assert_one_whole_run(cli):
    (run,) = Path("runs").iterdir()
    assert len((run / "metrics.csv").read_text().splitlines()) == 3
    saved = json.loads((run / "metrics.json").read_text())["val"]
    assert json.loads(cli("validate", run, "--json")) == pytest.approx(saved, abs=1e-5)
    checkpoint = torch.load(run / "checkpoints/last.ckpt", weights_only=True)
    for name, tensor in lp.load(run).model.state_dict().items():
        assert checkpoint["state_dict"][f"model.{name}"].shape == tensor.shape


@pytest.mark.slow
def test_two_devices_make_one_run_that_scores_the_same_on_one(cli):
    (printed,) = finish(
        start(
            *PROGRAM,
            "fit",
            "-c",
            "mae_yolo",
            *QUICK,
            "--trainer.devices=2",
            "--trainer.accelerator=cpu",
        )
    )
    assert printed.count("Finished in") == printed.count("Training: 2 x cpu") == 1
    assert "Warning" not in printed
    assert_one_whole_run(cli)


@pytest.mark.slow
def test_fsdp_with_recomputed_activations(cli):
    options = [
        "--trainer.strategy=fsdp",
        "--model.checkpoint_activations=true",
        "--trainer.devices=2",
    ]
    finish(start(*PROGRAM, *MAE, *options, "--trainer.max_epochs=2"))
    assert_one_whole_run(cli)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["torchrun", "srun"])
def test_two_nodes_on_the_loopback_address(cli, tmp_path, launcher):
    port, jobs, fit = free_port(), [], [*PROGRAM[1:], *MAE, "--trainer.max_epochs=2"]
    for node in "01":
        variables = {"LIGHTNING_PLANTS_CACHE": str(tmp_path / f"node{node}")}
        if launcher == "torchrun":
            launch = ["-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={node}"]
            launch += ["--master-addr=127.0.0.1", f"--master-port={port}"]
        else:  # what srun sets
            launch = []
            variables |= {
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": str(port),
                "SLURM_LOCALID": "0",
            }
            variables |= dict.fromkeys(("SLURM_PROCID", "SLURM_NODEID"), node)
            counts = "NTASKS", "NNODES", "STEP_NUM_TASKS", "STEP_NUM_NODES"
            variables |= {f"SLURM_{name}": "2" for name in counts} | {"SLURM_NTASKS_PER_NODE": "1"}
        jobs.append(start(sys.executable, *launch, *fit, **variables))
    first, second = finish(*jobs)
    assert "Training: 2 x cpu" in first and "Finished in" in first and "epoch" not in second
    assert [len(list(tmp_path.glob(f"node{node}/data/*.u8"))) for node in "01"] == [1, 1]
    assert_one_whole_run(cli)


@pytest.mark.slow
@pytest.mark.parametrize("rank", [0, 1])
def test_the_job_ends_when_a_rank_dies(rank):
    job = start(*PROGRAM, *MAE, "--trainer.devices=2", "--trainer.max_epochs=100000", "--out=run")
    ranks = [psutil.Process(job.pid)]
    try:
        deadline = time.monotonic() + 200
        while not Path("run/metrics.csv").exists():
            assert job.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        ranks += ranks[0].children()
        ranks[rank].kill()
        printed = job.communicate(timeout=60)[0]  # the pipe stays open while any rank lives
        assert job.returncode != 0 and "Traceback" not in printed
    finally:
        for process in ranks:
            if process.is_running():
                process.kill()


def test_the_launcher_tells_the_devices(monkeypatch, refusal):
    monkeypatch.setenv("SLURM_NTASKS", "8")  # a batch script that does not call srun
    assert launched_job() == {} and is_first_rank()
    for name, value in {"STEP_NUM_TASKS": 8, "STEP_NUM_NODES": 2, "PROCID": 3}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert launched_job() == {"devices": 4, "num_nodes": 2} and not is_first_rank()
    assert "4 processes on each of 2 nodes" in refusal(*MAE, "--trainer.devices=2")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--trainer.devices=9999"], "asks for 9999 devices"),
        (["--trainer.devices=99", "--trainer.accelerator=gpu"], "asks for 99 GPUs"),
        (["--trainer.devices=0"], "devices"),
        (["--trainer.strategy=ddp_spawn"], "Use ddp, or fsdp"),
    ],
)
def test_devices_that_cannot_be_had_are_refused(refusal, options, words):
    assert words in refusal(*MAE, *options) and not Path("runs").exists()
