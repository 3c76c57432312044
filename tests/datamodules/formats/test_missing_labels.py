"""Photos with no label file: background, or not yet labelled."""

import pytest

import lightning_plants as lp
from helpers import QUICK, noise, write
from lightning_plants.datamodules.formats.progress import PROGRESS_FILE, Progress


def folder(root, labelled, count=60, name="IMG_{}".format):
    for number in range(count):
        path = write(root / f"{name(number)}.jpg", noise(number))
        if number in labelled:
            write(path.with_suffix(".txt"), "0 0.5 0.5 0.4 0.4\n")
    write(root / "classes.txt", "leaf\n")
    return root


def left_out(root):
    return {s.name for s in lp.read_dataset(root).samples if s.split == "excluded"}


@pytest.mark.parametrize(
    ("labelled", "expected"),
    [
        (set(range(45)) - {3, 20}, range(45, 60)),  # the labelling stopped
        (range(0, 60, 3), [n for n in range(60) if n % 3]),  # a part was chosen for it
        ([n for n in range(60) if n % 3], []),
        (range(52), []),
    ],
)
def test_unfinished_labelling_is_no_background(tmp_path, labelled, expected):
    assert left_out(folder(tmp_path / "set", labelled)) == {f"IMG_{n}.jpg" for n in expected}


def test_names_empty_files_and_the_apps_record_make_background(tmp_path):
    named = folder(tmp_path / "a", range(20), name=lambda n: f"{'a' if n < 20 else 'bg'}_{n}")
    filed, recorded = (folder(tmp_path / name, range(20)) for name in "bc")
    for number in range(20, 60):
        write(filed / f"IMG_{number}.txt", "")
    empty = {f"IMG_{number}.jpg" for number in range(20, 60)}
    write(recorded / PROGRESS_FILE, Progress(set(), empty, {}).content())
    assert not left_out(named) | left_out(filed) | left_out(recorded)


def test_a_stored_run_keeps_the_backgrounds_that_it_had(tmp_path, cli, monkeypatch):
    root = folder(tmp_path / "set", range(12), 40)
    with monkeypatch.context() as as_released:
        as_released.setenv("LIGHTNING_PLANTS_CACHE", str(tmp_path / "other"))
        rule = "lightning_plants.datamodules.formats.given_splits.unfinished"
        as_released.setattr(rule, lambda *_: set())
        cli("fit", "-c", "mae_yolo", *QUICK, "--data.root", root, "--out=run")
    run = lp.Run("run")
    assert sum(map(len, run.split.values())) == 40
    assert lp.validate(run) == pytest.approx(run.metrics["val"])
    cli("fit", "-c", "run/config.yaml", "--out=again")
    assert lp.Run("again").split == run.split
