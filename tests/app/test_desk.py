"""Drafts, the history and changes to a class across the folder, without a browser."""

import json
import uuid

import pytest

import lightning_plants as lp
from helpers import class_folders, labelled_folder, noise, objects, said, snapshot, write
from lightning_plants.app.desk import Desk, key_of
from lightning_plants.app.labels import Labels, Shape
from lightning_plants.app.review import disagreement
from lightning_plants.app.workspace import Conflict, Workspace

KINDS = ["yolo", "voc", "coco", "labelme"]
WEED, CROP = [10, 15, 30, 45], [40, 6, 72, 18]


def desk_of(root, format=None):
    (workspace := Workspace(root, format)).survey()
    return Desk(workspace)


def edit(desk, name, saves=True, **parts):
    sheet = desk.sheet(name)
    desk.edit(key_of(name), uuid.uuid4().hex, sheet.revision, sheet.labels.model_copy(update=parts))
    if saves:
        desk.save([name])


def own_files(root):
    return {name: own for name, own in snapshot(root).items() if not name.startswith(".label_")}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("Rübe: #1", [("Rübe: #1", WEED), ("crop", CROP)]),
        ("CROP", [("crop", WEED), ("crop", CROP)]),
        (None, [("crop", CROP)]),
    ],
)
def test_a_class_is_renamed_merged_or_removed_and_brought_back(tmp_path, kind, new, expected):
    before = own_files(root := labelled_folder(tmp_path / "data", kind))
    preview = desk_of(root).recast("weed", new, only_counts=True)
    assert (preview["labels"], preview["photos"]) == (3, 3) and snapshot(root) == before
    desk_of(root).recast("weed", new)
    for _ in range(2):
        dataset = lp.read_dataset(root)
        assert [objects(dataset, f"{x}.jpg") for x in "abc"] == [expected] * 3
        assert (
            set(dataset.class_names)
            == set(dict(expected))
            == set(desk_of(root).classes.slots) - {"stem"}
        )
        desk_of(root).step(backwards=True)
        dataset = lp.read_dataset(root)
        assert sorted(objects(dataset, "c.jpg")) == [("crop", CROP), ("weed", WEED)]
        assert list(desk_of(root).classes.slots.items())[:2] == [("weed", 0), ("crop", 1)]
        assert kind == "coco" or all(
            own_files(root)[x] == before[x] for x in before if x != "data.yaml"
        )
        desk_of(root).step(backwards=False)


@pytest.mark.parametrize("names", ["[a, b, c]", "\n- a\n- b\n- c  # x\nz: 1", "{2: c, 0: a, 1: b}"])
def test_any_kind_of_list_loses_a_class(tmp_path, names):
    write(labelled_folder(tmp_path, "yolo") / "data.yaml", f"names: {names}")
    write(tmp_path / "c.txt", "2 0.5 0.5 0.5 0.5")
    desk_of(tmp_path).recast("a", None)
    dataset = lp.read_dataset(tmp_path)
    assert dataset.class_names == ["c", "b"] and objects(dataset, "c.jpg")[0][0] == "c"


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_on_disk_is_asked_about_and_no_undo_overwrites_it(tmp_path, kind, monkeypatch):
    ours = desk_of(root := labelled_folder(tmp_path / "data", kind))
    edit(ours, "a.jpg", False, objects=ours.sheet("a.jpg").labels.objects[1:])
    Workspace(root).save({"a.jpg": Labels()})
    with pytest.raises(Conflict):
        ours.save()
    ours.save(overwrites=True)
    assert objects(lp.read_dataset(root), "a.jpg") == [("crop", CROP)]
    Workspace(root).save({"a.jpg": Labels()})
    with pytest.raises(lp.UserError, match="changed elsewhere"):
        ours.step(backwards=True)
    assert objects(lp.read_dataset(root), "a.jpg") == []


def test_a_new_coco_image_is_listed_once_and_unlisted_by_undo(tmp_path):
    before = (labelled_folder(tmp_path, "coco") / "instances.json").read_text()
    write(tmp_path / "d.jpg", noise(9))
    desk, box = desk_of(tmp_path), Shape(name="weed", box=WEED)
    for count in (1, 2):
        edit(desk, "d.jpg", objects=[box] * count)
    content = json.loads((tmp_path / "instances.json").read_text())
    assert len(content["images"]) == 4 and len({x["id"] for x in content["annotations"]}) == 8
    desk.step(True), desk.step(True), desk.save()
    assert (tmp_path / "instances.json").read_text() == before


def test_photos_that_join_a_folder_under_way_are_left_out(tmp_path):
    for number in range(12):
        write(tmp_path / f"p{number}.jpg", noise(number))
    desk = desk_of(tmp_path, "yolo")
    for name in desk.workspace.photos:
        edit(desk, name, objects=[Shape(name="a", box=WEED)])
    write(tmp_path / "new.jpg", noise(99))
    assert "still to do: new.jpg" in said(lp.read_dataset(tmp_path))


@pytest.mark.parametrize(
    "notes", ["photo,plot\na.jpg,7\nb.jpg,8", "photo,plot,day\na.jpg,7,x\nb.jpg,8,y"]
)
def test_a_table_of_notes_is_left_alone(tmp_path, notes):
    for stem in "ab":
        write(tmp_path / f"{stem}.jpg", noise(ord(stem)))
    write(tmp_path / "field_notes.csv", notes)
    desk = desk_of(tmp_path)
    assert (desk.workspace.format, desk.workspace.notes) == ("unlabelled", ["field_notes.csv"])
    desk.choose_format("csv")
    edit(desk, "a.jpg", label="fern")
    assert (tmp_path / "field_notes.csv").read_text() == notes
    assert (
        lp.read_dataset(tmp_path).class_names == list(desk_of(tmp_path).classes.slots) == ["fern"]
    )


def test_a_class_named_na_is_kept_beside_a_users_table(tmp_path):
    for stem in "ab":
        write(tmp_path / f"{stem}.jpg", noise(ord(stem)))
    write(tmp_path / "mine.csv", "file,species\na.jpg,fern\nb.jpg,fern\n")
    edit(desk_of(tmp_path), "a.jpg", label="NA")
    assert Workspace(tmp_path).load("a.jpg").label == "NA"
    assert lp.read_dataset(tmp_path).class_names == ["NA", "fern"]


def test_a_sure_find_without_a_label_outranks_a_crowds_misses():
    def verdict(finds, boxes):
        found = [{"name": "a", "box": box, "score": score, "point": False} for box, score in finds]
        labels = Labels(objects=[Shape(name="a", box=box) for box in boxes])
        return disagreement({"objects": found, "classes": []}, labels, 0.3, {"a": "a"})

    crowd = [(20 * n, 0, 20 * n + 10, 10) for n in range(30)]
    missed = verdict([(box, 0.9) for box in crowd[5:]], crowd)
    unlabelled = verdict([(box, 0.8) for box in crowd[:2]], crowd[:1])
    assert unlabelled.rank > missed.rank and unlabelled.boxes == [crowd[1]]
    assert verdict([(crowd[0], 0.9), (crowd[1], 0.1)], crowd[:1]) is None


def test_a_refused_format_leaves_class_folders_as_they_were(tmp_path):
    desk = desk_of(class_folders(tmp_path, 2))
    edit(desk, "fern/plant0_a.jpg", False, label="moss")
    with pytest.raises(lp.UserError, match="no classes of whole images"):
        desk.choose_format("yolo")
    assert desk.workspace.format == desk_of(tmp_path).workspace.format == "folders"
    assert desk.sheet("rush/plant0_a.jpg").labels.label == "rush"


def test_an_outline_that_changed_on_disk_within_its_box_is_not_overwritten(tmp_path):
    def outlined(x):
        return [
            Shape(name="a", box=(0, 0, 40, 40), outlines=[[(0, 0), (40, 0), (40, 40), (x, 30)]])
        ]

    write(tmp_path / "a.jpg", noise(0))
    edit(desk := desk_of(tmp_path, "labelme"), "a.jpg", objects=outlined(5))
    Workspace(tmp_path).save({"a.jpg": Labels(objects=outlined(20))})
    with pytest.raises(lp.UserError, match="changed elsewhere"):
        desk.step(backwards=True)
    edit(desk, "a.jpg", False, objects=outlined(10))
    Workspace(tmp_path).save({"a.jpg": Labels(objects=outlined(15))})
    with pytest.raises(Conflict):
        desk.save()


def test_another_folder_at_the_same_path_inherits_nothing(tmp_path):
    write(tmp_path / "a.jpg", noise(0))
    (desk := desk_of(tmp_path)).choose_format("voc")
    desk.classes.add("pear")
    write(tmp_path / "b.jpg", noise(1))
    assert list(desk_of(tmp_path).classes.slots) == ["pear"]
    for name in "ab":
        write(tmp_path / f"{name}.jpg", noise(2, (30, 30)))
    desk = desk_of(tmp_path)
    assert desk.workspace.format == "unlabelled" and not desk.classes.slots
