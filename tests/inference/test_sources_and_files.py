"""Far larger photos, folders with links and masks, full disks, and labels for other tools."""

import errno
import json
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import lightning_plants as lp
from helpers import noise, table, write
from lightning_plants.app.documents.yolo import YoloDocument
from lightning_plants.datamodules.formats.records import Thing
from lightning_plants.datamodules.synthetic.scenes import draw_scene


def test_a_model_keeps_its_trained_sizes_and_a_job_records_its_choice_of_tiles(cli, run):
    mosaic = Image.new("RGB", (768, 640))
    for seed, (x, y) in enumerate(product(range(6), range(5))):
        mosaic.paste(draw_scene(seed).image, (128 * x, 128 * y))
    assert lp.load(run).model.sizes == {"photo": 128, "object": pytest.approx(32, abs=4)}
    cli("predict", run, write(Path("mosaic.png"), mosaic), "--out=out")
    tile = json.loads(Path("out/made_by.json").read_text())["tiles"]["768x640"]
    (found,) = lp.load(run).predict(mosaic, tile=tile or 0)
    assert int(table("out/counts.csv")[0]["count"]) == len(found)


def test_links_that_loop_and_masks_add_no_photo(run, tmp_path):
    write(tmp_path / "set/images/a.jpg", noise(0))
    write(tmp_path / "set/masks/a.png", Image.new("L", (80, 60)))
    for name, target in {"images/up": "..", "out": "..", "x": "y", "y": "x"}.items():
        (tmp_path / "set" / name).symlink_to(target)
    for source in ("set", "set/**/*.jpg"):
        assert [Path(result.source).name for result in lp.load(run).predict(source)] == ["a.jpg"]


def test_a_full_disk_names_the_file_and_leaves_no_part_of_it(refusal, run, monkeypatch):
    photo = write(Path("a.jpg"), noise(0))

    def fill(image, path, **_):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", fill)
    assert "a.jpg cannot be written (No space" in refusal(
        "predict", run, photo, "--draw", "--out=o"
    )
    assert not Path("o/drawn/a.jpg").exists()
    assert not json.loads(Path("o/made_by.json").read_text())["finished"]


def test_labels_of_namesakes_read_back_and_voc_has_whole_corners(cli, run):
    for seed, name in enumerate(("a.jpg", "a.png")):
        write(Path("photos", name), draw_scene(seed).image)
    cli("predict", run, "photos", "--format=yolo,voc", "--threshold=0.05", "--out=out")
    Path("photos").rename("out/images")
    counts = {row["image"]: int(row["count"]) for row in table("out/counts.csv")}
    for kind in ("yolo", "voc"):
        samples = lp.read_dataset("out", format=kind).samples
        assert {Path(sample.name).name: len(sample.labels) for sample in samples} == counts
    corners = ElementTree.parse("out/labels/a.xml").findall("object/bndbox/*")
    assert corners and all(corner.text.isdecimal() for corner in corners)


def test_a_yolo_file_never_mixes_boxes_and_polygons():
    document = YoloDocument(b"0 0.5 0.5 0.2 0.4\n", (100, 100), ["leaf"], False)
    document.add(Thing.outlined("leaf", [np.array([(0, 0), (9, 0), (9, 9)])]))
    box, polygon = (line.split() for line in document.content().splitlines())
    assert list(map(float, box[1:])) == pytest.approx([0.4, 0.3, 0.6, 0.3, 0.6, 0.7, 0.4, 0.7])
    assert len(polygon) == 7
