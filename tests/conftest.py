import os
import sys

import pytest
import torch

from helpers import QUICK
from lightning_plants.cli.main import main

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers fill the cores between them
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_no_account(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        del os.environ[name]
    os.environ.update(
        LIGHTNING_PLANTS_CACHE=str(home / "cache"),
        NETRC=str(home / "netrc"),
        WANDB_CONFIG_DIR=str(home),
        WANDB_CACHE_DIR=str(home),
        WANDB_MODE="disabled",
    )


@pytest.fixture(autouse=True)
def _seeded_and_elsewhere(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def _reports_on_request(request, monkeypatch):
    """Drawing one takes longer than most tests' training."""
    if not request.node.get_closest_marker("reports"):
        monkeypatch.setattr("lightning_plants.reports.report.write_report", lambda *_: [])


@pytest.fixture
def cli(capsys):
    """Run a command line that must succeed, and return what it printed."""

    def run(*args):
        capsys.readouterr()
        code = main(list(map(str, args)))
        printed = capsys.readouterr()
        assert code == 0, printed.err
        return printed.out

    return run


@pytest.fixture
def refusal(capsys):
    """Run a command line that must be refused, and return the one message."""

    def run(*args):
        capsys.readouterr()
        assert main(list(map(str, args))) == 2
        printed = capsys.readouterr().err
        assert printed.count("Error: ") == 1 and "Traceback" not in printed
        return printed

    return run


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A short but real run on the sample. Tests only read it."""
    folder = tmp_path_factory.mktemp("runs") / "short"
    longer = ["--data.sample_scenes=256", "--trainer.max_epochs=4", "--model.lr=0.01"]
    longer.append("--data.batch_size=8")
    assert main(["fit", "-c", "mae_yolo", *QUICK, *longer, "--out", str(folder)]) == 0
    return folder
