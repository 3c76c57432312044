import unicodedata

import pytest

from helpers import noise, said, splits, write
from lightning_plants import UserError, read_dataset

TABLE = "file,class\na.jpg,rust\nb.jpg,late blight\nc.jpg,rust\n"


def classes(dataset):
    return [None if s.label is None else dataset.class_names[s.label] for s in dataset.samples]


@pytest.mark.parametrize(
    "layout",
    ["{name}/{split}", "{split}/{name}", "set/images/{split}/{name}", "{split}/{name}/plant 1"],
)
def test_class_folders(tmp_path, layout):
    places = [(n, s) for n in ("Mildiú", "锈病 (1)") for s in ("Training", "valid")]
    for seed, (name, split) in enumerate(places):
        name = unicodedata.normalize("NFD", name) if seed % 2 else name
        write(tmp_path / layout.format(name=name, split=split) / f"n°{seed}.JPEG", noise(seed))
    dataset = read_dataset(tmp_path)
    assert dataset.class_names == ["Mildiú", "锈病 (1)"]
    found = sorted(zip(classes(dataset), splits(dataset).values(), strict=True))
    assert found == [(name, split) for name in dataset.class_names for split in ("train", "val")]


def test_clutter_strays_and_absent_classes(tmp_path):
    for seed, name in enumerate(["train/a/1", "train/b/2", "val/a/3", "cover", "train/.cache/4"]):
        write(tmp_path / f"{name}.jpg", noise(seed))
    for name in ("train/a/._1.jpg", "__MACOSX/train/a/1.jpg", "train/Thumbs.db", ".DS_Store"):
        write(tmp_path / name, "junk")
    (tmp_path / "train/a/loop").symlink_to(tmp_path)
    dataset = read_dataset(tmp_path)
    assert classes(dataset) == [None, "a", "b", "a"]
    assert "cover.jpg" in said(dataset) and "no val image: b" in said(dataset)


@pytest.fixture
def photos(tmp_path):
    for seed, name in enumerate("abc"):
        write(tmp_path / f"photos/{name}.jpg", noise(seed))
    return tmp_path


def test_a_folder_with_no_labels(photos):
    dataset = read_dataset(photos)
    assert (dataset.format, dataset.class_names, len(dataset.samples)) == ("unlabelled", [], 3)
    with pytest.raises(UserError, match="to classify with"):
        read_dataset(photos, "classify")


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace("a.jpg,rust", "a.jpg,\x1b[32mrust\x1b[0m\u200b\0"),
        "\ufeff" + TABLE.replace(",", ";").replace("\n", "\r\n"),
        TABLE.replace(",", "\t"),
        TABLE.partition("\n")[2],
        "Trial 7,\n\n" + TABLE.replace(".jpg", "").replace(",", " , ") + ",\n",
        ',Label,Photo,notes\n0,rust,photos\\A.JPG,\n1,late blight,b.jpg,"wet, dark"\n2,rust,c.jpg,',
        "filename, late blight, rust\na.jpg, 0, 1\nb.jpg, 1, 0\nc.jpg, 0, 1",
    ],
)
def test_tables_as_people_save_them(photos, text):
    write(photos / "labels.csv", text)
    assert classes(read_dataset(photos)) == ["rust", "late blight", "rust"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TABLE + "d.jpg,rust", "line 5.*d.jpg"),
        (TABLE.replace("a.jpg", "z.jpg"), "line 2.*z.jpg"),
        (TABLE + "a.jpg,mildew", "line 2.*line 5"),
        ("file,genus,site\na.jpg,Rosa,x", "`class_column`"),
        ("filename,class,bbox\na.jpg,rust,4", "not four numbers"),
        ("file,rust,scab\na.jpg,1,1", "line 2.*at once"),
    ],
)
def test_faults_in_tables_are_named(photos, text, words):
    with pytest.raises(UserError, match=words):
        read_dataset(write(photos / "labels.csv", text).parent)


def test_a_chosen_column_a_split_column_and_an_empty_cell(photos):
    text = "file,genus,site,split\na.jpg,Rosa,x,train\nb.jpg,Acer,y,Validation\nc.jpg,,y,train"
    dataset = read_dataset(write(photos / "t.csv", text).parent, class_column="genus")
    assert classes(dataset) == ["Rosa", "Acer", None] and "c.jpg" in said(dataset)
    assert list(splits(dataset).values()) == ["train", "val", "excluded"]


def test_a_table_beside_class_folders_is_a_tie(tmp_path):
    for seed, name in enumerate(["rust/a", "scab/b"]):
        write(tmp_path / f"{name}.jpg", noise(seed))
    write(tmp_path / "credits.csv", "file,camera\na.jpg,left\nb.jpg,right")
    with pytest.raises(UserError, match="as csv and as folders"):
        read_dataset(tmp_path)
