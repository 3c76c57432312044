import shutil

import pytest

from helpers import noise, objects, said, save_turned, splits, write, yolo_folder
from lightning_plants import UserError, read_dataset

RIGHT = [("weed", [10, 15, 30, 45]), ("crop", [40, 6, 72, 18])]
ROWS = "0 0.25 0.5 0.25 0.5\n1 0.7 0.2 0.4 0.2\n"


@pytest.fixture
def root(tmp_path):
    return yolo_folder(tmp_path / "data")


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        "\n " + ROWS.replace(" ", " \t").replace("\n", " \n\n").rstrip(),
        ROWS.replace(".", ","),
        ROWS.replace(" ", ","),
        ROWS.replace(" ", ", "),
        ROWS.replace(".", ",").replace(" ", ";"),
        "# class x y w h\n0.0e+00 2.5e-01 .5 .25 .5\n1.0 0.7 0.2 0.4 0.2",
        ROWS + ROWS,
        ROWS.replace("\n", " 0.93\n"),
        "0 0.125 0.25 0.375 0.25 0.2 0.75\n1 0.7 0.2 0.4 0.2",  # a polygon and a box
        "0 0.25 0.25 0.375 0.5 0.25 0.75 0.125 0.5\n1 0.7 0.2 0.4 0.2",  # an oriented box
    ],
)
def test_labels_as_people_save_them(root, text):
    write(root / "labels/val/a.txt", text)
    assert objects(read_dataset(root), "images/val/a.jpg") == RIGHT


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.1", "4 numbers"),
        ("0 20 30 10 10", "pixels"),
        ("weed 0.5 0.5 0.1 0.1", "other than numbers"),
        ("0 nan 0.5 0.1 0.1", "other than numbers"),
        ("-1 0.5 0.5 0.1 0.1", "whole number"),
        ("0.5 0.5 0.1 0.1 0", "whole number"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
        ("2 0.5 0.5 0.1 0.1", "data.yaml names only"),
        ('""', "other than numbers"),
    ],
)
def test_a_broken_line_is_named(root, line, cause):
    write(root / "labels/val/a.txt", f"{ROWS}\n{line}\n")
    with pytest.raises(UserError, match=f"labels/val/a.txt line 4: .*{cause}"):
        read_dataset(root)


def test_a_refusal_lists_faults_of_every_kind_at_once(root):
    write(root / "labels/train/a.txt", "0 left 0.5 0.1 0.1")
    write(root / "labels/train/b.txt", "0 0.5 0.5 0.1 0.1\n" * 200_000)
    write(root / "images/train/c.png", noise(50))
    write(root / "images/val/a.jpg", (root / "images/val/a.jpg").read_bytes()[:-400])
    write(root / "images/val/b.HEIC", b"\0\0\0\x18ftypheic")
    with pytest.raises(UserError) as refusal:
        read_dataset(root)
    for words in (
        "a.txt line 1",
        "limit of 50,000",
        "c.jpg, images/train/c.png",
        "val/a.jpg",
        "b.HEIC",
    ):
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "path: /home/someone/else\ntrain: images/train\nval: images/val\nnames: {0: weed, 1: crop}",
        "\ufefftrain: C:\\sets\\images\\train\r\nval: ./images/val/\r\nnames: [weed, crop]",
        "train: [../images/train]\nvalid: ../images/val\ntest:\nnames:\n- weed\n- crop",
        "train: lists/a.txt\nval: images/val\nnames: [weed, crop]",
        "names: [weed, crop]",
    ],
)
def test_descriptions_as_people_write_them(root, text):
    expected = splits(read_dataset(root))
    write(root / "lists/a.txt", "".join(f"/old/images/train/{x}.jpg\n" for x in "abcdef"))
    dataset = read_dataset(write(root / "data.yaml", text).parent)
    assert splits(dataset) == expected and objects(dataset, "images/val/a.jpg") == RIGHT


def test_a_description_kept_apart_and_a_copied_folder(root, tmp_path):
    text = f"path: {root}\ntrain: images/train\nval: images/val\nnames: [a, b]"
    assert read_dataset(write(tmp_path / "configs/mine.yaml", text)).root == root
    copy = shutil.copytree(write(root / "data.yaml", text).parent, tmp_path / "copy")
    assert read_dataset(copy / "data.yaml").root == read_dataset(copy).root == copy


def test_yaml_builds_no_objects_and_names_stay_text(root):
    write(root / "data.yaml", "names: [no, 1.10]\nx: !!python/object/apply:os.mkdir [ran]")
    assert read_dataset(root).class_names == ["no", "1.10"] and not (root.parent / "ran").exists()


def test_validation_that_repeats_training_is_made_afresh(root):
    write(root / "data.yaml", "train: images\nval: images\nnames: [weed, crop]")
    dataset = read_dataset(root)
    assert "val is train" in said(dataset) and 0 < len(dataset.subset("val")) < 3


def test_keypoints_are_not_taken_for_a_polygon(root):
    write(root / "data.yaml", "kpt_shape: [2, 2]\nnames: [weed, crop]")
    write(root / "labels/val/a.txt", ROWS.replace("\n", " 0.9 0.9 0.1 0.1\n"))
    assert objects(read_dataset(root), "images/val/a.jpg") == RIGHT


@pytest.mark.parametrize(
    ("image", "label", "names"),
    [
        ("{}.JPG", "{}.txt", "classes.txt"),  # LabelImg
        ("obj_train_data/{}.jpg", "obj_train_data/{}.txt", "obj.names"),  # CVAT
        ("train/images/{}_jpg.rf.1.jpg", "train/labels/{}_jpg.rf.1.txt", "classes.txt"),
        ("my photos/{}.png", "my boxes/{}.TXT", "my boxes/classes.txt"),
    ],
)
def test_layouts_without_a_description(tmp_path, image, label, names):
    for seed, name in enumerate("abc"):
        write(tmp_path / image.format(name), noise(seed))
        write(tmp_path / label.format(name), ROWS)
    write(tmp_path / names, "weed\r\ncrop\r\n\r\n")
    dataset = read_dataset(tmp_path)
    assert objects(dataset, image.format("a")) == RIGHT
    assert sorted(splits(dataset).values()) == ["test", "train", "val"]


def test_nothing_is_dropped_in_silence(root):
    (root / "labels/train/a.txt").unlink()
    (root / "images/val/a.jpg").unlink()
    write(root / "labels/train/b.txt", ROWS + "0 0.5 0.5 0.001 0.5\n")
    write(root / "images/test/z.jpg", noise(70))
    write(root / "images/train/raw.NEF", "")
    save_turned(root / "images/train/c.jpg", noise(71))
    dataset = read_dataset(root)
    assert objects(dataset, "images/train/a.jpg") == []  # and val's a.txt is not its label
    assert objects(dataset, "images/train/b.jpg") == objects(dataset, "images/train/c.jpg") == RIGHT
    assert splits(dataset)["images/test/z.jpg"] == "excluded"
    for name in ("train/a.jpg", "labels/val/a.txt", "b.txt object 3", "z.jpg", "raw.NEF"):
        assert name in said(dataset)
