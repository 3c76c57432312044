import difflib
import json

import pytest

import lightning_plants as lp
from helpers import (
    class_folders,
    labelled_folder,
    noise,
    objects,
    said,
    save_turned,
    snapshot,
    write,
)
from lightning_plants.app.labels import Labels, Shape
from lightning_plants.app.workspace import Workspace

KINDS = ["yolo", "voc", "coco", "labelme"]
WEED, CROP = ("weed", [10, 15, 30, 45]), ("crop", [40, 6, 72, 18])


def edit(workspace, name, change):
    labels = workspace.load(name)
    change(labels)
    workspace.save({name: labels.model_copy(update={"is_done": True})})


def add(name, box=(1, 2, 11, 22), **more):
    return lambda labels: labels.objects.append(Shape(name=name, box=box, **more))


def classed(name):
    return lambda labels: setattr(labels, "label", name)


@pytest.mark.parametrize("kind", KINDS)
def test_editing_one_box_changes_that_box_alone(tmp_path, kind):
    before = snapshot(root := labelled_folder(tmp_path / "data", kind))
    workspace = Workspace(root)
    workspace.survey()
    edit(workspace, "a.jpg", lambda _: None)
    assert snapshot(root) == before and set(workspace.names()) - {"stem"} == {"crop", "weed"}

    edit(workspace, "b.jpg", lambda labels: setattr(labels.objects[0], "box", (10, 15, 34, 45)))
    after = snapshot(root)
    (file,) = (name for name in before if after[name] != before[name])
    assert after[f".label_backups/{file}.previous"] == before[file]
    lines = (own[file].decode().splitlines(keepends=True) for own in (before, after))
    changed = [line for line in difflib.ndiff(*lines) if line[0] == "+"]
    assert len(changed) == {"yolo": 1, "voc": 1}.get(kind, len(changed)) <= 5
    assert kind != "yolo" or changed[0].endswith(" 0.9  # hard\r\n")
    assert all(
        after[file].count(word) == before[file].count(word)
        for word in (b"difficult", b"group_id", b"attrib")
    )
    dataset = lp.read_dataset(root)
    assert objects(dataset, "b.jpg") == [("weed", [10, 15, 34, 45]), CROP]
    assert objects(dataset, "a.jpg") == objects(dataset, "c.jpg") == [WEED, CROP]


@pytest.mark.parametrize("kind", KINDS)
def test_adding_renaming_deleting_and_undoing_after_a_save(tmp_path, kind):
    before = snapshot(root := labelled_folder(tmp_path / "data", kind))
    workspace = Workspace(root)
    original = workspace.load("a.jpg")

    def change(labels):
        labels.objects[1].name = "<Kohl & Rübe>: #1"
        del labels.objects[0]
        add("锈病")(labels)

    edit(workspace, "a.jpg", change)
    found = objects(lp.read_dataset(root), "a.jpg")
    assert found == [("<Kohl & Rübe>: #1", CROP[1]), ("锈病", [1, 2, 11, 22])]
    workspace.save({"a.jpg": original})
    if kind == "coco":
        restored = json.loads((root / "instances.json").read_text())["annotations"]
        assert (
            sorted(restored, key=lambda own: own["id"])
            == json.loads(before["instances.json"])["annotations"]
        )
    else:
        assert all(snapshot(root)[name] == before[name] for name in before if name != "data.yaml")
    assert kind != "yolo" or "nc: 4  # two" in (root / "data.yaml").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["yolo", "coco", "labelme"])
def test_polygons_and_new_photos(tmp_path, kind):
    write(labelled_folder(tmp_path, kind) / "d.jpg", noise(9))
    workspace, corners = Workspace(tmp_path), [(5, 5), (25, 8), (12, 30)]
    edit(workspace, "d.jpg", add("weed", outlines=[corners]))
    edit(workspace, "d.jpg", lambda labels: labels.objects[0].outlines[0].append((2, 9)))
    (outline,) = lp.read_dataset(tmp_path).samples[3].shapes[0]
    assert outline.round().tolist() == [*map(list, corners), [2, 9]]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_of_a_photo_on_its_side_stay_in_their_own_frame(tmp_path, orientation):
    save_turned(tmp_path / "a.jpg", noise(0), orientation)
    write(
        tmp_path / "a.xml",
        "<annotation><size><width>60</width><height>80</height></size></annotation>",
    )
    edit(workspace := Workspace(tmp_path), "a.jpg", add("weed", WEED[1]))
    assert objects(lp.read_dataset(tmp_path), "a.jpg") == [WEED]
    assert list(workspace.load("a.jpg").objects[0].box) == WEED[1]


@pytest.mark.parametrize("kind", ["yolo", "voc", "labelme"])
def test_a_new_folder_trains_on_what_is_done_and_empty_is_not_to_do(tmp_path, kind):
    for number in range(5):
        write(tmp_path / f"images/p{number}.jpg", noise(number))
    workspace = Workspace(tmp_path)
    workspace.choose(kind)
    assert workspace.statuses() == "ttttt" and len(snapshot(tmp_path)) == 5
    edit(workspace, "images/p0.jpg", add("pear"))
    edit(workspace, "images/p1.jpg", lambda _: None)
    assert Workspace(tmp_path).statuses() == "ddttt" and not workspace.may_choose
    dataset = lp.read_dataset(tmp_path)
    assert [s.split == "excluded" for s in dataset.samples] == [False] * 2 + [True] * 3
    assert dataset.class_names == ["pear"] and "still to do (3)" in said(dataset)


def test_in_a_finished_set_a_missing_file_stays_empty_until_the_user_labels_one(tmp_path):
    for stem in "de":
        write(labelled_folder(tmp_path, "voc") / f"{stem}.jpg", noise(ord(stem)))
    edit(workspace := Workspace(tmp_path), "a.jpg", add("weed"))
    assert workspace.statuses() == "dddnn" and "no objects (2)" in said(lp.read_dataset(tmp_path))
    edit(workspace, "d.jpg", add("weed"))
    assert workspace.statuses() == "ddddt"
    workspace.settle(are_empty=True)
    assert "still to do" not in said(lp.read_dataset(tmp_path))


@pytest.mark.parametrize(
    "names",
    [
        "names: [a, b]  # x",
        "names:\n- a\n- 'b'\n\nother: 1",
        "names: {0: a, 1: b}",
        "names: my.names",
    ],
)
def test_a_class_is_added_to_any_kind_of_list(tmp_path, names):
    write(labelled_folder(tmp_path, "yolo") / "data.yaml", names)
    write(tmp_path / "my.names", "a\nb")
    edit(Workspace(tmp_path), "a.jpg", add("no"))
    assert lp.read_dataset(tmp_path).class_names == ["a", "b", "no"]


def test_image_classes_go_in_a_table_and_photos_never_move(tmp_path):
    before = snapshot(class_folders(tmp_path, 2))
    workspace = Workspace(tmp_path)
    for name in ("moss", "=new"):
        edit(workspace, "fern/plant0_a.jpg", classed(name))
    assert before.items() <= snapshot(tmp_path).items()
    dataset = lp.read_dataset(tmp_path)
    names = [dataset.class_names[sample.label] for sample in dataset.samples]
    assert names == ["=new", "fern", "moss", "moss", "rush", "rush"]


def test_a_users_own_table_is_edited_in_its_one_cell(tmp_path):
    for stem in "abc":
        write(tmp_path / f"{stem}.jpg", noise(ord(stem)))
    text = "Plot 4;;\r\nfile;species;note\r\na.jpg;fern;1,5\r\nb.jpg;fern;x\r\n"
    write(tmp_path / "mine.csv", text)
    workspace = Workspace(tmp_path)
    edit(workspace, "a.jpg", classed("moss"))
    edit(workspace, "c.jpg", classed("rush"))
    assert (tmp_path / "mine.csv").read_bytes().decode() == text.replace("a.jpg;fern", "a.jpg;moss")
    assert [sample.label for sample in lp.read_dataset(tmp_path).samples] == [1, 0, 2]


def test_what_cannot_be_saved_is_refused_and_changes_nothing(tmp_path):
    root = labelled_folder(tmp_path / "data", "voc")
    write(root / "c.xml", "<annotation><object>")
    (root / "b.xml").rename(tmp_path / "outside.xml")
    (root / "b.xml").symlink_to(tmp_path / "outside.xml")
    before, workspace = snapshot(tmp_path), Workspace(root)
    cases = {
        "under 1 px": ("a.jpg", add("weed", (90, 0, 99, 9))),
        "no outlines": ("a.jpg", add("weed", outlines=[[(0, 0), (9, 0), (9, 9)]])),
        "not valid XML": ("c.jpg", add("weed")),
    }
    for words, case in cases.items():
        with pytest.raises(lp.UserError, match=words):
            edit(workspace, *case)
    with pytest.raises(lp.UserError, match="leads out of"):
        workspace.save({"b.jpg": Labels()})
    assert snapshot(tmp_path) == before
