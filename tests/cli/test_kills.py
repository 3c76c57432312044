"""Real processes, killed at random moments. KILLS=20 gives the full count."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file

from helpers import QUICK, free_port, table, yolo_folder
from lightning_plants.cli.main import main
from lightning_plants.training.module import PlantModule

pytestmark = pytest.mark.slow
KILLS = int(os.environ.get("KILLS", 2))
FIT = ["fit", "-c", "mae_yolo", *QUICK, "--data.root=data", "--data.batch_size=1", "--resume"]
FIT += ["--trainer.accelerator=cpu", "--trainer.max_epochs=4", "--model.averaging=0.5"]


@pytest.fixture(autouse=True)
def _data(tmp_path):
    yolo_folder(tmp_path / "data", [("train", 16), ("val", 4)])


def start(out, *options, nodes=1):
    """Its first process is the first rank's, or that rank's torchrun."""
    port, env = free_port(), os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    launch = [
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    return [
        subprocess.Popen(
            [
                sys.executable,
                *[*launch, f"--node-rank={node}"] * (nodes > 1),
                "-m",
                "lightning_plants",
                *FIT,
                f"--out={out}",
                *options,
            ],
            env=env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        for node in range(nodes)
    ]


def finish(jobs, seconds=240):
    try:
        return "".join(job.communicate(timeout=seconds)[0] for job in jobs)
    finally:
        for job in jobs:
            job.kill()


def wait_for(jobs, folder, pattern):
    deadline = time.monotonic() + 200
    while not any(Path(folder).glob(pattern)):
        assert jobs[0].poll() is None and time.monotonic() < deadline, finish(jobs)
        time.sleep(0.001)


def assert_same(run, whole="whole"):
    ours, theirs = (
        torch.load(f"{own}/checkpoints/last.ckpt")["state_dict"] for own in (run, whole)
    )
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    ours, theirs = (load_file(f"{own}/model.safetensors") for own in (run, whole))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert [row["epoch"] for row in table(f"{run}/metrics.csv")] == list("1234")


def test_sigkill_also_during_a_save(cli):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        cli(*FIT, "--out=whole")
        for number, delay in enumerate(np.random.default_rng(0).uniform(0, 1.2, KILLS)):
            wait_for(jobs := start(run := f"run{number}", "--save_every=0"), run, "checkpoints/*")
            time.sleep(delay)
            if number % 2:
                wait_for(jobs, run, "checkpoints/*.partial")
            jobs[0].kill()
            finish(jobs)
            cut_off = any(Path(run).glob("checkpoints/*.partial"))
            printed = cli(*FIT, f"--out={run}")
            assert "Finished" in printed and not any(Path(run).rglob("*.partial"))
            assert_same(run)
            with Path("kills.txt").open("a") as log:
                print(cut_off, [x for x in printed.splitlines() if "Resuming" in x], file=log)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("options", "nodes", "stops"),
    [
        (["--trainer.devices=2"], 1, KILLS),
        (["--trainer.devices=2", "--trainer.strategy=fsdp"], 1, 1),
        ([], 2, 1),
    ],
    ids=["ddp", "fsdp", "two nodes"],
)
def test_sigterm_ends_every_rank_and_the_job_resumes(options, nodes, stops):
    """Each stop is of the job as the last one left it, and goes to the first rank, or the last."""
    options = [
        *options,
        f"--trainer.max_epochs={6 * stops + 2}",
        "--trainer.enable_progress_bar=false",
    ]
    assert "Finished" in finish(start("whole", *options, nodes=nodes))
    for number, delay in enumerate(np.random.default_rng(0).uniform(0, 0.3, stops)):
        rows = len(table("run/metrics.csv")) if number else 0
        wait_for(jobs := start("run", *options, nodes=nodes), "run", "metrics.csv")
        while len(table("run/metrics.csv")) == rows:
            time.sleep(0.01)
        time.sleep(delay)
        first = psutil.Process(jobs[0].pid)
        (first.children()[0] if number % 2 else first).send_signal(signal.SIGTERM)
        printed = finish(jobs, 30)  # the pipes stay open while any rank lives
        assert "To go on: lightning fit" in printed and all(job.returncode for job in jobs), printed
    assert "Resuming" in finish(start("run", *options, nodes=nodes))
    ours, theirs = (
        torch.load(f"{run}/checkpoints/last.ckpt")["state_dict"] for run in ("run", "whole")
    )
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert len(table("run/metrics.csv")) == len(table("whole/metrics.csv"))


def test_memory_is_flat_over_200_epochs(monkeypatch):
    held, process = [], psutil.Process()
    monkeypatch.setattr(
        PlantModule, "on_train_epoch_end", lambda _: held.append(process.memory_info().rss)
    )
    assert main([*FIT, "--data.batch_size=8", "--trainer.max_epochs=200", "--save_every=0.5"]) == 0
    print("growth, MB:", (held[-1] - held[40]) / 1e6)
    assert len(held) == 200 and held[-1] - held[40] < 15e6
