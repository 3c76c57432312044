import json

import numpy as np
import pytest
import torch

from helpers import noise, objects, said, splits, write
from lightning_plants import Detections, UserError, read_dataset
from lightning_plants.datamodules.shapes import encode_runs, instance_map
from lightning_plants.evaluation.detection import score_detections

MASK = np.zeros((60, 80), np.uint8)
MASK[15:45, 10:30] = 1


def coco(names=("a.jpg",), ids=None, **changes):
    ids = ids or {"leaf": 1, "fruit": 2}
    thing = {"category_id": ids["fruit"], "bbox": [10, 15, 20, 30], **changes}
    return {
        "images": [{"id": n, "file_name": n, "width": 80, "height": 60} for n in names],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [{"id": 0, "image_id": name, **thing} for name in names],
    }


def read(root, content, task=None):
    write(root / "images/a.jpg", noise(0))
    write(root / "annotations/instances_default.json", json.dumps(content))
    return read_dataset(root, task)


def test_ids_count_within_a_file_and_equal_names_go_to_their_own_split(tmp_path):
    ids = {"train": {"fruit": 17, "leaf": 0}, "val": {"leaf": 5168985379, "fruit": 3}}
    for seed, split in enumerate(ids):
        write(tmp_path / f"{split}2017/a.jpg", noise(seed))
        content = json.dumps(coco(["C:\\old\\a.jpg"], ids[split]))
        write(tmp_path / f"annotations/instances_{split}2017.json", "\ufeff" + content)
    write(tmp_path / "train2017/never_exported.jpg", noise(9))
    dataset = read_dataset(tmp_path)
    assert dataset.class_names == ["leaf", "fruit"] and "never_exported" in said(dataset)
    assert list(splits(dataset).values()) == ["train", "excluded", "val"]
    assert objects(dataset, "val2017/a.jpg") == [("fruit", [10, 15, 30, 45])]


@pytest.mark.parametrize("project", ["orchard", "fruit"])
def test_roboflows_parent_category_is_no_class(tmp_path, project):
    content = coco()
    for category in content["categories"]:
        category["supercategory"] = project
    content["categories"].insert(0, {"id": 0, "name": project, "supercategory": "none"})
    assert read(tmp_path, content).class_names == ["leaf", "fruit"]


@pytest.mark.parametrize("kind", ["polygon", "flat polygon", "runs", "compressed runs"])
def test_every_kind_of_segmentation_gives_the_mask_and_its_box(tmp_path, kind):
    coder = pytest.importorskip("pycocotools.mask")
    packed, outline = coder.encode(np.asfortranarray(MASK)), [10, 15, 30, 15, 30, 45, 10, 45]
    assert coder.frPyObjects(encode_runs(MASK), 60, 80) == packed
    drawn = {
        "polygon": [outline],
        "flat polygon": outline,
        "runs": encode_runs(MASK),
        "compressed runs": {**packed, "counts": packed["counts"].decode()},
    }
    dataset = read(tmp_path, coco(segmentation=drawn[kind], bbox=[]), "segment")
    assert objects(dataset, "images/a.jpg") == [("fruit", [10, 15, 30, 45])]
    assert (instance_map(dataset.samples[0], (80, 60)) == MASK).all()


def test_a_crowd_is_no_object_and_finds_in_it_do_not_count(tmp_path):
    content = coco()
    crowd = {**content["annotations"][0], "id": 1, "bbox": [40, 0, 40, 60], "iscrowd": 1}
    dataset = read(tmp_path, {**content, "annotations": [*content["annotations"], crowd]})
    assert len(objects(dataset, "images/a.jpg")) == 1
    boxes = torch.tensor([[50.0, 10, 60, 20], [10, 15, 30, 45]])
    found = Detections(boxes, torch.tensor([0.9, 0.8]), torch.ones(2).long())
    scores = score_detections(dataset.samples, [found], dataset.class_names)
    assert scores.overall["map"] == pytest.approx(1)


def test_cvats_painted_masks_are_objects(tmp_path):
    dataset = read(tmp_path, coco(segmentation=encode_runs(MASK), iscrowd=1, attributes={}))
    assert len(objects(dataset, "images/a.jpg")) == 1 and "iscrowd" in said(dataset)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (coco(["a.jpg", "gone.jpg"]), "gone.jpg' is not in the folder"),
        (coco(["a.jpg", "a.jpg"]), "two of its images"),
        (coco(category_id=9), "annotation 0.*no category_id 9"),
        (coco(bbox=[1, 2, 3]), "annotation 0"),
        (coco(bbox=None), "'bbox' is missing"),
        (coco(segmentation={"size": [60, 80], "counts": [10**12]}), "do not add up"),
    ],
)
def test_faults_are_named(tmp_path, content, words):
    with pytest.raises(UserError, match=f"instances_default.json.*{words}"):
        read(tmp_path, content)


def test_boxes_alone_cannot_segment(tmp_path):
    with pytest.raises(UserError, match="a.jpg: 1 of its 1 objects have a box but no outline"):
        read(tmp_path, coco(), "segment")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid JSON"),
        (json.dumps(coco(["b.jpg"], {"Leaf": 1, "fruit": 2})), "'Leaf' is 'leaf' elsewhere"),
        (json.dumps(coco(["b.jpg"], {None: 2, "fruit": 1}, category_id=2)), "no class name"),
    ],
)
def test_a_second_file_that_is_empty_or_disagrees(tmp_path, text, words):
    write(tmp_path / "images/b.jpg", noise(1))
    write(tmp_path / "annotations/instances_val.json", text)
    with pytest.raises(UserError, match=f"instances_val.json.*{words}"):
        read(tmp_path, coco())
