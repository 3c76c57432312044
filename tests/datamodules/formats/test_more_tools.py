"""Label Studio, VIA, tables of boxes, turned boxes, and text as Windows saves it."""

import json
import shutil

import pytest

import lightning_plants as lp
from helpers import class_folders, noise, objects, write, yolo_folder
from lightning_plants.app.disk import Disk

LEAF = [("leaf", [8, 6, 48, 36])]


def photos(root, names=("a.jpg", "b.jpg")):
    for seed, name in enumerate(names):
        write(root / name, noise(seed))
    return root


def task(image, *results, **annotation):
    size = {"from_name": "label", "original_width": 80, "original_height": 60}
    done = {"result": [size | {"type": kind, "value": value} for kind, value in results]}
    return {"data": {"image": image}, "annotations": [done | annotation]}


def test_label_studios_shapes_uploads_and_skipped_tasks(tmp_path):
    box = {"x": 10, "y": 10, "width": 50, "height": 50, "rectanglelabels": ["leaf"]}
    polygon = {"points": [[10, 10], [60, 10], [60, 60]], "polygonlabels": ["leaf"]}
    tasks = [
        task("/data/upload/1/0a1b2c3d-row_1.jpg", ("rectanglelabels", box)),
        task("/data/local-files/?d=field/b%C3%A9.jpg", ("polygonlabels", polygon)),
        task("c.jpg", ("rectanglelabels", box | {"x": 50, "rotation": 90})),
        task("d.jpg", was_cancelled=True),
    ]
    write(tmp_path / "export.json", json.dumps(tasks))
    dataset = lp.read_dataset(photos(tmp_path, ("row 1.jpg", "bé.jpg", "c.jpg", "d.jpg")))
    assert objects(dataset, "row 1.jpg") == objects(dataset, "bé.jpg") == LEAF
    assert objects(dataset, "c.jpg") == [("leaf", [10, 6, 40, 46])]  # about its first corner
    assert [sample.name for sample in dataset.subset("excluded")] == ["d.jpg"]


def test_label_studios_choices_are_classes(tmp_path):
    result = [{"from_name": "c", "type": "choices", "value": {"choices": [n]}} for n in "xy"]
    tasks = [
        {"data": {"image": name}, "annotations": [{"result": [choice]}]}
        for name, choice in zip(("a.jpg", "b.jpg"), result, strict=True)
    ]
    dataset = lp.read_dataset(photos(write(tmp_path / "e.json", json.dumps(tasks)).parent))
    assert dataset.task == "classify" and [s.label for s in dataset.samples] == [0, 1]


def test_vias_versions_and_attributes(tmp_path):
    shape = {"name": "rect", "x": 8, "y": 6, "width": 40, "height": 30}

    def read(attributes, wrap=lambda images: images, **options):
        regions = {"0": {"shape_attributes": shape, "region_attributes": attributes}}
        images = {name: {"filename": name, "regions": regions} for name in ("a.jpg", "b.jpg")}
        write(tmp_path / "via.json", json.dumps(wrap(images)))
        return objects(lp.read_dataset(photos(tmp_path), **options), "a.jpg")

    assert read({"organ": "leaf"}) == LEAF
    assert read({"organ": {"leaf": True}}, lambda images: {"_via_img_metadata": images}) == LEAF
    assert read({})[0][0] == "object"
    with pytest.raises(lp.UserError, match="age, organ.*class_column"):
        read({"organ": "leaf", "age": "old"})
    assert read({"organ": "leaf", "age": "old"}, class_column="organ") == LEAF


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,80,60,leaf,8,6,48,36\nb.jpg,,,,,,,",
        "image;X min;Y min;X max;Y max;label\na.jpg;8,0;6;48;36;leaf\nb.jpg;0;0;0;0;leaf",
        "image,x,y,w,h,label,class_id\na,8,6,40,30,leaf,3\nb,1,1,9,9,leaf,3",
        "image,x_center,y_center,w,h,species\na.jpg,0.35,0.35,0.5,0.5,leaf\nb.jpg,.5,.5,.1,.1,leaf",
        'image_id,bbox,label\na,"[8, 6, 40, 30]",leaf\nb,"[50, 40, 9, 9]",leaf',
        'image_id,bbox,label\na,"[8, 6, 48, 36]",leaf\nb,"[50, 40, 70, 55]",leaf',
    ],
)
def test_tables_of_boxes(tmp_path, text):
    dataset = lp.read_dataset(photos(write(tmp_path / "boxes.csv", text).parent))
    assert dataset.task == "detect" and objects(dataset, "a.jpg") == LEAF
    assert not dataset.subset("excluded")


def test_boxes_in_one_cell_that_read_both_ways_need_their_layout(tmp_path):
    write(photos(tmp_path) / "t.csv", 'image,bbox,label\na,"8 6 40 30",leaf\nb,"1 1 9 9",leaf')
    with pytest.raises(lp.UserError, match="two corners, or a corner and a size.*box_layout"):
        lp.read_dataset(tmp_path)
    assert objects(lp.read_dataset(tmp_path, box_layout="xywh"), "a.jpg") == LEAF


def test_cvats_turned_box_in_a_coco_file(tmp_path):
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [13, 1, 30, 40]}
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "leaf"}],
        "annotations": [box | {"attributes": {"rotation": 90.0}}],
    }
    write(photos(tmp_path) / "instances.json", json.dumps(content))
    assert objects(lp.read_dataset(tmp_path), "a.jpg") == LEAF


@pytest.mark.parametrize(
    ("names", "encoding"),
    [(["épi", "maïs"], "utf-16"), (["Blüte", "Ähre"], "cp1252"), (["叶片", "病斑"], "gbk")],
)
def test_text_in_windows_encodings_reads_and_the_app_keeps_them(tmp_path, names, encoding):
    (yolo_folder(tmp_path) / "data.yaml").unlink()
    text = "".join(f"{name}\r\n" for name in names)
    write(tmp_path / "classes.txt", text.encode(encoding))
    assert lp.read_dataset(tmp_path).class_names == names
    (disk := Disk(tmp_path)).write("classes.txt", disk.read("classes.txt") + b"soil\r\n")
    assert (tmp_path / "classes.txt").read_bytes() == f"{text}soil\r\n".encode(encoding)


def test_a_set_that_is_repeated_inside_itself_is_one_set(tmp_path):
    shutil.copytree(class_folders(tmp_path / "set", 6), tmp_path / "copy")
    (tmp_path / "copy").rename(tmp_path / "set/Set")
    dataset = lp.read_dataset(tmp_path / "set")
    assert dataset.class_names == ["fern", "moss", "rush"] and len(dataset.duplicates) == 18


def test_renditions_of_one_set_are_refused_until_one_is_chosen(tmp_path):
    for rendition in ("colour", "grey"):
        class_folders(tmp_path / rendition, 3)
    with pytest.raises(lp.UserError, match="colour, grey hold the same pictures"):
        lp.read_dataset(tmp_path)
    assert lp.read_dataset(tmp_path / "grey").class_names == ["fern", "moss", "rush"]
    assert lp.read_dataset(tmp_path, format="folders").class_names == ["colour", "grey"]


def test_a_folder_with_no_labels_is_left_out_unless_it_is_called_background(tmp_path):
    for seed, folder in enumerate(("later", "background"), 50):
        write(yolo_folder(tmp_path) / f"images/train/{folder}/z{seed}.jpg", noise(seed))
    splits = {sample.name: sample.split for sample in lp.read_dataset(tmp_path).samples}
    assert splits["images/train/later/z50.jpg"] == "excluded"
    assert splits["images/train/background/z51.jpg"] == "train"
