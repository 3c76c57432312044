import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lightning_plants as lp
from helpers import narrow_model, noise, python, save_turned, table, write
from lightning_plants.cli.main import main
from lightning_plants.datamodules.shapes import draw_shape, semantic_map
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.datamodules.synthetic.scenes import draw_scene


@pytest.fixture
def photos(tmp_path):
    for seed, name in enumerate(["a/x.jpg", "b/x.jpg", "=1+1.png"], 1):
        write(tmp_path / "photos" / name, draw_scene(seed).image.resize((200, 160)))
    save_turned(tmp_path / "photos/turned.jpg", draw_scene(5).image.resize((160, 200)))
    return tmp_path / "photos"


def untrained(head, names=None):
    model = narrow_model("resnet_light", head)
    model.class_names = names or model.class_names
    lp.save_model(model, f"{head}.safetensors")
    return f"{head}.safetensors"


def test_the_tables_hold_what_python_finds(cli, run, photos):
    cli("predict", run, photos, "--out=out", "--threshold=0.05", "--draw")
    counts, objects = table("out/counts.csv"), table("out/objects.csv")
    assert [row["image"] for row in counts] == ["'=1+1.png", "a/x.jpg", "b/x.jpg", "turned.jpg"]
    for row, found in zip(counts, lp.load(run).predict(photos, 0.05), strict=True):
        own = [one for one in objects if one["image"] == row["image"]]
        assert int(row["count"]) == len(own) == len(found) > 0
        assert int(row["count/grass"]) == found.counts["grass"]
        boxes = [[float(one[side]) for side in ("x1", "y1", "x2", "y2")] for one in own]
        np.testing.assert_allclose(boxes, found.boxes, atol=0.011)
    assert Image.open("out/drawn/turned.jpg").height > Image.open("out/drawn/turned.jpg").width
    assert len(list(Path("out/drawn").rglob("*.jpg"))) == 4

    cli("predict", run, photos / "*/x.jpg", "--out=none", "--threshold=1")
    assert [row["count"] for row in table("none/counts.csv")] == ["0", "0"]


@pytest.mark.parametrize("kind", ["coco", "yolo", "voc", "labelme"])
def test_written_labels_read_back_unchanged(cli, run, photos, kind):
    cli("predict", run, photos, "--out=out", "--threshold=0.05", f"--format={kind}")
    shutil.copytree(photos, "out/images")
    dataset = lp.read_dataset("out")
    assert (dataset.format, dataset.class_names) == (kind, lp.load(run).class_names)
    for sample, found in zip(dataset.samples, lp.load(run).predict(photos, 0.05), strict=True):
        atol = 0.5 if kind == "voc" else 0.011  # VOC holds whole pixels
        np.testing.assert_allclose(sample.boxes, found.boxes, atol=atol)
        assert sample.labels.tolist() == found.labels.tolist()


def test_masks_read_back_too(cli, photos):
    model = untrained("mask_rcnn")
    cli("predict", model, photos, "--out=objects", "--format=coco,masks", "--threshold=0.2")
    shutil.copytree(photos, "objects/images")
    sample = lp.read_dataset("objects", "segment", format="coco").subset("train")[0]
    (found,) = lp.load(model).predict(sample.path, 0.2)
    assert len(found) == len(sample.shapes) > 0
    for index, shape in enumerate(sample.shapes):
        assert (draw_shape(shape, sample.size, sample.size) == found.mask(index)).all()

    model = untrained("unet")
    cli("predict", model, photos, "--out=pixels", "--draw")
    shutil.rmtree("pixels/drawn")
    shutil.copytree(photos, "pixels/images")
    for sample in lp.read_dataset("pixels", "semantic").samples:
        (found,) = lp.load(model).predict(sample.path)
        assert (semantic_map(sample, sample.size) == found.mask).all()
    assert int(table("pixels/counts.csv")[-1]["pixels/c1"]) == (found.mask == 1).sum()


def test_a_classifiers_table_keeps_names_as_text(cli, refusal, photos):
    model = untrained("linear", ["=A1", "@b", "-c"])
    cli("predict", model, photos, "--out=out", "--draw")
    rows = table("out/classes.csv")
    assert [row["class"] for row in rows] == [f"'{r.name}" for r in lp.load(model).predict(photos)]
    assert "cannot write yolo" in refusal("predict", model, photos, "--format=yolo")


def test_pycocotools_scores_the_coco_file_as_validate_does(cli, run):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    root = sample_folder(256)
    cli("predict", run, root / "val", "--out=out", "--format=coco", "--threshold=0.001")
    found, truth = coco.COCO("out/predictions.json"), coco.COCO()
    rows = [
        {"image_id": image, "category_id": label + 1, "bbox": [x, y, X - x, Y - y], "iscrowd": 0}
        for image, sample in enumerate(lp.read_dataset(root).subset("val"), 1)
        for label, (x, y, X, Y) in zip(sample.labels.tolist(), sample.boxes.tolist(), strict=True)
    ]
    rows = [row | {"id": number, "area": 1} for number, row in enumerate(rows, 1)]
    truth.dataset = found.dataset | {"annotations": rows}
    truth.createIndex()
    evaluator = cocoeval.COCOeval(truth, found, "bbox")
    evaluator.params.maxDets, evaluator.params.areaRng = [10**6], [[0, 1e10]]
    evaluator.evaluate()
    evaluator.accumulate()
    saved = json.loads((run / "metrics.json").read_text())["val"]["map"]
    assert evaluator.eval["precision"].mean() == pytest.approx(saved, abs=1e-3)


def test_an_unreadable_photo_is_named_and_never_counted_as_zero(run, photos, capsys):
    write(photos / "cut.jpg", (photos / "a/x.jpg").read_bytes()[:900])
    (photos / "gone.jpg").symlink_to("nowhere.jpg")
    assert main(["predict", str(run), str(photos), "--out=out", "--format=yolo,coco"]) == 3
    assert "cut.jpg" in capsys.readouterr().err
    rows = {row["image"]: row for row in table("out/counts.csv")}
    assert len(rows) == 6 and not Path("out/labels/cut.txt").exists()
    assert all(rows[n]["count"] == "" and rows[n]["error"] for n in ("cut.jpg", "gone.jpg"))
    assert len(json.loads(Path("out/predictions.json").read_text())["images"]) == 4
    with pytest.raises(lp.UserError, match="cut.jpg"):
        len(lp.load(run).predict(photos)[3])


def test_time_and_position_come_from_the_photo(cli, run, tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: "2024:06:01 10:20:30", 0x9011: "+02:00"}
    exif[0x8825] = {1: "S", 2: (33.0, 30.0, 36.0), 3: "E", 4: (151.0, 15.0, 0.0), 6: 12.5}
    noise(0).save("a.jpg", exif=exif)
    exif[0x8769], exif[0x8825] = {0x9003: "0000:00:00 00:00:00"}, {2: (0.0,) * 3, 4: (0.0,) * 3}
    noise(1).save("b.jpg", exif=exif)
    cli("predict", run, "a.jpg", "b.jpg", "--out=out")
    fields = "time", "latitude", "longitude", "altitude"
    assert [[row[k] for k in fields] for row in table("out/counts.csv")] == [
        ["2024-06-01T10:20:30+02:00", "-33.51", "151.25", "12.5"],
        ["", "", "", ""],
    ]


def test_nothing_is_written_over_and_results_never_pass_for_photos(cli, refusal, run, photos):
    write(photos / "a/x.png", noise(5))
    assert "exists already" in refusal("predict", run, photos, f"--out={photos}", "--format=yolo")
    for out in ("first", "second"):
        cli("predict", run, photos, f"--out={photos / out}", "--draw", "--format=yolo")
        assert len(table(photos / out / "counts.csv")) == 5
        assert len(list((photos / out).glob("labels/**/*.txt"))) == 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["nowhere"], "does not exist"),
        (["*.jpeg"], "No photo or video matches"),
        (["photos", "--threshold=2"], "0 to 1"),
        (["photos", "--format=cocco"], "Did you mean 'coco'"),
        (["photos", "--tile=3"], "32 or more"),
        (["photos", "--device=cuda:99"], "no device"),
    ],
)
def test_refusals_leave_no_folder(refusal, run, photos, options, words):
    assert words in refusal("predict", run, *options) and not Path("runs").exists()


def test_results_stream(run):
    taken = []
    endless = (taken.append(i) or np.zeros((8, 8, 3), np.uint8) for i in range(10**9))
    assert next(lp.load(run).stream(endless)).size == (8, 8) and len(taken) < 100
    assert torch.is_grad_enabled()


def test_the_process_ends_early_but_after_its_output_and_exit_handlers(photos):
    lp.save_model(narrow_model("mc_resnet", "gfl").eval(), "model.safetensors")
    script = """if True:
        import atexit
        from lightning_plants.cli.main import console
        class Lasting:
            def __del__(self, print=print):
                print("taken apart")
        lasting = Lasting()
        try:
            console()
        finally:
            atexit.register(print, "handled")"""
    printed = python("-c", script, "predict", "model.safetensors", photos, "--out=out")
    assert "4 images" in printed and printed.endswith("handled\n")
    assert len(table("out/counts.csv")) == 4
