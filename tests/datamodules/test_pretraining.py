import shutil

import pytest

import lightning_plants as lp
from helpers import class_folders, noise, said, splits, write, yolo_folder
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.pretraining import open_folder


def read(root, **options):
    return open_folder(root, Options("pretrain", **options)).finish()


def loose_photos(root, count):
    for index in range(count):
        write(root / f"shot{index}.jpg", noise(1000 + index))


def test_a_plain_folder_is_nearly_all_trained_on(tmp_path):
    loose_photos(tmp_path / "data", 40)
    dataset = read(tmp_path / "data")
    assert [len(dataset.subset(split)) for split in ("train", "val", "test")] == [38, 2, 0]
    assert not dataset.warnings


def test_the_test_images_of_a_later_classifier_are_left_out(tmp_path):
    root = class_folders(tmp_path / "data", 10)
    loose_photos(root, 6)
    later = splits(lp.read_dataset(root, "classify"))
    tested = next(name for name, split in later.items() if split == "test")
    shutil.copy(root / tested, root / "copy.jpg")
    loose = {f"shot{index}.jpg": "train" for index in range(6)}
    assert splits(read(root)) == later | loose | {"copy.jpg": "excluded"}
    assert "`format` unlabelled" in said(read(root))
    assert not read(root, format="unlabelled").subset("test")


def test_unlabelled_photos_beside_a_labelled_set_are_used(tmp_path):
    root = yolo_folder(tmp_path / "data", (("train", 4), ("val", 2), ("test", 2)))
    loose_photos(root / "unlabelled", 5)
    write(root / "unlabelled/test/held.jpg", noise(77))
    dataset = read(root)
    assert [len(dataset.subset(split)) for split in ("train", "val", "test")] == [9, 2, 3]
    assert dataset.class_names == [] and not dataset.warnings


def test_broken_labels_name_the_way_round_them(tmp_path):
    root = yolo_folder(tmp_path / "data")
    write(root / "labels/val/a.txt", "0 0.5\n")
    with pytest.raises(lp.UserError, match="(?s)val/a.txt.*`format` unlabelled"):
        read(root)
    assert len(read(root, format="unlabelled").subset("train")) == 6
