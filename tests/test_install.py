"""The package as users get it, outside the checkout. Dependencies are this environment's."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path
from urllib.request import urlopen

import pytest

from helpers import QUICK, REPO, noise, python, serving, write

FOLDERS = ("backbones", "heads", "datamodules", "configs")
pytestmark = pytest.mark.slow


@pytest.fixture
def source(tmp_path):
    """The working tree's sources, committed to a repository of their own."""
    copy = tmp_path / "source"
    for folder in ("lightning_plants", *FOLDERS):
        junk = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPO / folder, copy / folder, symlinks=True, ignore=junk)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPO / file, copy)
    if shutil.which("git") is None:
        pytest.skip("git is not installed")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "All"]):
        subprocess.run(["git", *command], cwd=copy, check=True)
    return copy


def install_and_fit(requirement, site):
    python("-m", "pip", "install", "--no-deps", "--target", site, requirement)
    env = os.environ | {"PYTHONPATH": str(site)}
    where = python("-c", "import lightning_plants.heads as h; print(h.__file__)", env=env)
    assert where.startswith(str(site))
    assert "mae_yolo" in python(site / "bin/lightning-plants", "list", env=env)
    python(
        site / "bin/lightning", "fit", "-c", "mae_yolo", *QUICK, "--data.sample_scenes=256", env=env
    )
    assert json.loads(Path("runs/mae_yolo-1/metrics.json").read_text())["val"]["map50"] > 0
    assert "could not" not in Path("runs/mae_yolo-1/report.html").read_text()
    write(Path("photos/a.jpg"), noise(0))
    python(site / "bin/lightning", "export", "runs/mae_yolo-1", "--out=a.onnx", env=env)
    assert "1 image" in python(site / "bin/lightning", "predict", "a.onnx", "photos", env=env)
    with serving("--data.root=photos", env=env) as (link, _):
        assert b"Page" in urlopen(link.partition("?")[0] + "static/main.js").read()


def test_the_wheel_is_whole_and_trains(source, tmp_path):
    expected = {
        Path("" if folder == "lightning_plants" else "lightning_plants", home, name)
        for folder in ("lightning_plants", *FOLDERS)
        for path, _, names in os.walk(source / folder)
        for home in [Path(path).relative_to(source)]
        for name in names
    }
    python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {Path(name) for name in archive.namelist() if ".dist-info/" not in name} == expected
    install_and_fit(wheel, tmp_path / "site")


def test_a_git_url_installs_and_trains(source, tmp_path):
    install_and_fit(f"git+{source.as_uri()}", tmp_path / "site")
