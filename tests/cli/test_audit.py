import json
from pathlib import Path

import pytest

from helpers import QUICK, noise, python, write, yolo_folder


def test_audit_gives_the_split_that_fit_uses(cli, tmp_path):
    root = yolo_folder(tmp_path / "data", [("", 20)], names="['[red]weed', crop]")
    write(root / "unsorted/z.jpg", noise(99))
    audit = json.loads(cli("audit", root, "--json", "--data.split_seed=3"))
    cli("fit", "-c", "mae_yolo", *QUICK, "--data.root", root, "--data.split_seed=3", "--out=run")
    used = json.loads(Path("run/split.json").read_text())
    expected = {name: split for split, names in used.items() for name in names}
    found = {name: image["split"] for name, image in audit["images"].items()}
    assert found == expected | {"unsorted/z.jpg": "excluded"}
    assert audit["images"]["images/a.jpg"]["objects"][1] == {
        "class": "crop",
        "box": [40, 6, 72, 18],
    }
    assert audit["counts"]["train"] == {"images": 14, "classes": {"[red]weed": 14, "crop": 14}}
    text = cli("audit", root)
    assert all(words in text for words in ("yolo", "[red]weed", "object side", "z.jpg", "Leaks"))


def test_audit_needs_no_torch(tmp_path):
    script = "import sys; from lightning_plants.cli.main import main\n"
    script += "sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    assert "weed" in python("-c", script, "audit", yolo_folder(tmp_path))


@pytest.mark.reports
def test_straddling_groups_get_a_second_score_wherever_one_is_shown(cli, tmp_path):
    root, group = (
        yolo_folder(tmp_path / "data", [("train", 2), ("val", 5)]),
        r"--data.group_by=(\w)\.",
    )
    assert "2 groups have images in several splits" in cli("audit", root, group)
    printed = cli("fit", "-c", "mae_yolo", *QUICK, "--data.root", root, group, "--out=run")
    assert "untouched_map" in printed and "the 3 images of untouched groups" in printed
    assert "the 3 images of untouched groups" in cli("validate", "run")
    assert "Untouched groups only" in Path("run/report.html").read_text()
    assert "val/untouched_map50" in Path("run/metrics.csv").read_text()
    whole = json.loads(cli("validate", "run", "--json"))
    for name in "ab":
        (root / f"images/val/{name}.jpg").unlink()
    alone = Path("run/model.safetensors").rename("alone.safetensors")
    untouched = json.loads(cli("validate", alone, "--data.root", root, "--json"))
    assert whole["untouched_map"] == untouched["map"] and "untouched_map" not in untouched
