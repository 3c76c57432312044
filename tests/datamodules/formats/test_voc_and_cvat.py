import numpy as np
import pytest
from PIL import Image

from helpers import noise, objects, said, save_turned, splits, write
from lightning_plants import UserError, read_dataset
from lightning_plants.datamodules.shapes import extent, instance_map


def xml(box=(10, 15, 30, 45), name="leaf", size=(80, 60), inside="", file="a.jpg"):
    sides = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=False)
    sides = "".join(f"<{tag}>{value}</{tag}>" for tag, value in sides)
    return (
        f"<annotation><filename>{file}</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object>{inside}<name>{name}</name><bndbox>{sides}</bndbox></object></annotation>"
    )


@pytest.fixture
def root(tmp_path):
    for seed, name in enumerate("abc"):
        write(tmp_path / f"{name}.jpg", noise(seed))
        write(tmp_path / f"{name}.xml", xml())
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        xml(size=(0, 0)),
        xml(size=("", "")),
        xml(box=("10.2", "14,9", " 30 ", "4.5e1"), name="\n leaf "),
        xml(box=(30, 45, 10, 15)),
        xml(file="D:\\old\\b.jpg"),
        xml(
            inside="<difficult>1</difficult><part><name>tip</name><bndbox><xmin>1</xmin></bndbox></part>"
        ),
        "\ufeff<?xml version='1.0'?>\r\n" + xml(),
        ("<?xml version='1.0' encoding='UTF-16'?>" + xml()).encode("utf-16"),
    ],
)
def test_files_as_tools_write_them(root, text):
    write(root / "a.xml", text)
    dataset = read_dataset(root)
    assert dataset.class_names == ["leaf"]
    assert objects(dataset, "a.jpg") == [("leaf", [10, 15, 30, 45])]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (xml(size=(100, 60)), "100x60.*80x60"),
        (xml(box=(1, 2, 3)), "object 1.*ymax"),
        (xml(box=(1, 2, 3, "nan")), "object 1"),
        (xml(name=""), "no class name"),
        (xml(name="Leaf"), "differ only in case"),
        (xml()[:-9], "not valid XML"),
        ("<!DOCTYPE a [<!ENTITY e 'leaf'>]>" + xml(name="&e;"), "never expanded"),
    ],
)
def test_faults_are_named(root, text, words):
    write(root / "a.xml", text)
    with pytest.raises(UserError, match=f"a.xml.*{words}"):
        read_dataset(root)


def test_a_class_list_sets_the_order_and_allows_genotypes(root):
    write(root / "a.xml", xml(name="Leaf"))
    write(root / "classes.txt", "leaf\nstem\nLeaf")
    assert read_dataset(root).class_names == ["leaf", "stem", "Leaf"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_a_sideways_photo_are_turned(root, orientation):
    upright = Image.new("L", (80, 60))
    upright.paste(255, (10, 5, 30, 45))
    stored = save_turned(root / "a.jpg", upright, orientation)
    write(root / "a.xml", xml(extent(np.asarray(stored)), size=stored.size))
    dataset = read_dataset(root)
    assert objects(dataset, "a.jpg") == [("leaf", [10, 5, 30, 45])] and "a.xml" in said(dataset)
    write(root / "a.xml", xml((10, 5, 30, 45)))
    assert objects(read_dataset(root), "a.jpg") == [("leaf", [10, 5, 30, 45])]


def test_the_devkit_layout(tmp_path):
    for seed, name in enumerate("abcd"):
        write(tmp_path / f"VOC2007/JPEGImages/{name}.jpg", noise(seed))
        write(tmp_path / f"VOC2007/Annotations/{name}.xml", xml())
    lists = {"train": "a", "val": "b", "trainval": "a\nb", "test": "c", "leaf_train": "a 1\nd -1"}
    for name, text in lists.items():
        write(tmp_path / f"VOC2007/ImageSets/Main/{name}.txt", text)
    assert list(splits(read_dataset(tmp_path)).values()) == ["train", "val", "test", "excluded"]


def test_two_formats_need_a_choice_and_boxes_cannot_segment(root):
    with pytest.raises(UserError, match=r"to segment with.*voc \(to detect or count\)"):
        read_dataset(root, "segment")
    write(root / "a.txt", "0 0.5 0.5 0.5 0.5")
    with pytest.raises(UserError, match="as yolo and as voc.*`format`"):
        read_dataset(root)
    assert read_dataset(root, format="voc").class_names == ["leaf"]


def test_cvats_own_export(tmp_path):
    write(tmp_path / "images/Validation/a.jpg", noise(0))
    write(tmp_path / "images/Train/a.jpg", noise(1))
    write(
        tmp_path / "annotations.xml",
        """<annotations><meta><project><labels>
        <label><name>weed</name></label><label><name>crop</name></label></labels></project></meta>
        <image name="a.jpg" subset="Train" width="80" height="60"/>
        <image name="a.jpg" subset="Validation" width="80" height="60">
          <box label="crop" xtl="10" ytl="20" xbr="50" ybr="30" rotation="90"/>
          <polygon label="weed" points="1,2;9,2;5,8"/>
          <ellipse label="weed" cx="60" cy="40" rx="10" ry="5"/>
          <mask label="crop" rle="1, 2, 3" left="70" top="4" width="3" height="2"/>
          <points label="weed" points="1,1"/>
        </image></annotations>""",
    )
    dataset = read_dataset(tmp_path, "segment")
    assert dataset.class_names == ["weed", "crop"] and "object 5" in said(dataset)
    boxes = [box for _, box in objects(dataset, "images/Validation/a.jpg")]
    assert boxes == [[25, 5, 35, 45], [1, 2, 9, 8], [50, 35, 70, 45], [71, 4, 73, 5]]
    assert extent(instance_map(dataset.subset("val")[0], (80, 60)) == 4) == boxes[3]
