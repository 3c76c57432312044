"""Real sets and real oddities, against the counts in their notes."""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from helpers import SHARED, needs_shared, objects, python, said
from lightning_plants import UserError, read_dataset
from lightning_plants.datamodules.formats import coco, voc
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.shapes import semantic_map

pytestmark = needs_shared
DATA, QUIRKS = SHARED / "data", SHARED / "data/quirks"
CWFID = {"masks": "annotations", "mask_classes": {"soil": "black", "crop": "lime", "weed": "red"}}


def counts(dataset):
    """Images, and objects: those kept and those reported as slivers."""
    slivers = sum(len(places) for what, places in dataset.notes.items() if "under 1 px" in what)
    return len(dataset.samples), sum(len(sample.boxes) for sample in dataset.samples) + slivers


@pytest.mark.parametrize(
    ("name", "expected", "classes"),
    [
        ("pear640", (187, 2110), 1),
        ("cherry_bbch81", (207, 2536), 1),
        ("apple_bbch81", (220, 1795), 1),
        ("tomato_factory", (72, 1271), 2),
        ("oxford17", (1020, 0), 17),
        ("flower_photos", (500, 0), 5),
        ("cacao_pods", (191, 332), 4),
        ("maize_kernels", (106, 1232), 1),
        ("ficus_seeds", (22, 1366), 2),
        ("oxford102", (408, 0), 102),
        ("fruit_voc", (300, 582), 3),
        ("quirks/voc_size_zero", (2, 5), 2),
        ("quirks/voc_upper_ext", (1, 21), 2),
        ("quirks/voc_filename_mismatch", (1, 61), 1),
        ("quirks/yolo_thin_box", (2, 18), 1),
        ("quirks/coco_huge_ids", (1, 16), 1),
        ("quirks/yolo_oriented", (1, 13), 1),
        ("quirks/coco_roboflow_id0", (2, 3), 4),
        ("quirks/labelme_windows_path", (1, 34), 2),
        ("quirks/labelme_embedded_only", (1, 36), 2),
        ("quirks/labelme_shapes", (1, 5), 4),
        ("quirks/labelme_group_id", (1, 3), 2),
        ("quirks/labelme_rectangles", (1, 3), 2),
    ],
)
def test_counts(name, expected, classes):
    dataset = read_dataset(DATA / name)
    assert (counts(dataset), len(dataset.class_names)) == (expected, classes)


def test_quirks_in_detail():
    zero = read_dataset(QUIRKS / "voc_size_zero")
    assert objects(zero, "apple_79.jpg") == [("apple", [68, 163, 570, 636])]
    with pytest.raises(UserError, match="annotations.coco.json.*Extra data: line 2"):
        read_dataset(QUIRKS / "coco_concatenated")
    for options, pixels in (
        ({"masks": "masks", "mask_foreground": "black"}, {1: 26657}),
        (CWFID, {1: 5725, 2: 16282}),
    ):
        (sample,) = read_dataset(QUIRKS / "mask_inverted", **options).samples
        mask = semantic_map(sample, sample.size)
        assert Counter(mask[mask > 0].tolist()) == pixels


def test_quirks_without_images_at_the_parser():
    source = Source(QUIRKS, Options())
    for file, size, names in (
        ("voc_float/0020.xml", (4032, 3024), {"green": 6, "red": 3}),
        ("voc_float/0287.xml", (3024, 4032), {"green": 9}),
        ("voc_difficult/0005.xml", (6000, 4000), {"green": 13}),
    ):
        record = voc.parse(source, file)
        assert (record.size, Counter(thing.name for thing in record.things)) == (size, names)
    assert [len(places) for places in source.notes.values()] == [8]  # marked difficult
    _, records = coco.parse(source, "coco_minimal/coco_sample_file.json")
    assert [len(record.things) for record in records] == [1, 5]
    _, records = coco.parse(source, "coco_mixed_segmentation/.annotations.coco.json")
    outlined = Counter(bool(thing.shape) for record in records for thing in record.things)
    assert (len(records), outlined, source.faults) == (121, {True: 15, False: 114}, [])


def test_cwfid_with_its_names_and_split():
    dataset = read_dataset(DATA / "cwfid", split_file="train_test_split.yaml", **CWFID)
    assert dataset.class_names == ["soil", "crop", "weed"] and "028_image" in said(dataset)
    assert Counter(sample.split for sample in dataset.samples) == {
        "train": 34,
        "val": 5,
        "test": 21,
    }


@pytest.mark.parametrize(("name", "photographs"), [("pear640", 16), ("cherry_bbch81", 10)])
def test_tiles_fall_into_their_photographs(name, photographs):
    samples = read_dataset(DATA / name).samples
    assert len({(s.name.rpartition("_")[0], s.group, s.split) for s in samples}) == photographs
    assert len({sample.group for sample in samples}) == photographs


@pytest.mark.parametrize("name", ["fruit_voc", "oxford17", "maize_kernels", "flower_photos"])
def test_class_names_and_counters_make_no_groups(name):
    assert "tiles" not in read_dataset(DATA / name).grouping


def test_leaks_in_given_splits():
    cacao = read_dataset(DATA / "cacao_pods")
    assert Counter(s.split for s in cacao.samples) == {
        "train": 111,
        "val": 43,
        "test": 18,
        "excluded": 19,
    }
    apples = read_dataset(DATA / "apple_bbch81")
    trained = {sample.name.rpartition("_")[0] for sample in apples.subset("train")}
    for sample in apples.subset("val") + apples.subset("test"):
        assert sample.related_to_train == (sample.name.rpartition("_")[0] in trained)


@pytest.mark.slow
def test_all_the_shared_cases(tmp_path):
    python(SHARED / "cases/make_cases.py", tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = python(SHARED / "cases/check_cases.py", tmp_path, env=os.environ | {"PATH": path})
    assert printed.split()[0] == printed.split()[2]
