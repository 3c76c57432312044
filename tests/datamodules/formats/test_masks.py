import numpy as np
import pytest
from PIL import Image

from helpers import noise, objects, save_turned, write
from lightning_plants import UserError, read_dataset
from lightning_plants.datamodules.shapes import instance_map, semantic_map

TRUTH = np.zeros((60, 80), np.uint8)
TRUTH[15:45, 10:30], TRUTH[6:18, 40:72] = 1, 2
COLOURS = np.array([(0, 0, 0), (0, 255, 0), (255, 0, 0)], np.uint8)
NAMES = ["soil", "crop", "weed"]


def folder(root, *masks, image="images/{}.jpg", mask="masks/{}.png"):
    for seed, picture in enumerate(masks):
        write(root / image.format(seed), noise(seed))
        is_array = isinstance(picture, np.ndarray)
        write(root / mask.format(seed), Image.fromarray(picture) if is_array else picture)
    return root


def paletted(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.resize(colours, (256, 3)).ravel().tolist())
    return picture


def assert_reads(dataset, expected=TRUTH):
    for sample in dataset.samples:
        assert np.array_equal(semantic_map(sample, sample.size), expected)


@pytest.mark.parametrize(
    "mask", [TRUTH, TRUTH.astype(np.uint16), np.dstack([TRUTH] * 3), paletted(TRUTH, COLOURS)]
)
@pytest.mark.parametrize("listed", ["soil\ncrop\nweed", "crop\nweed"])
def test_index_masks(tmp_path, mask, listed):
    dataset = read_dataset(write(folder(tmp_path, mask) / "classes.txt", listed).parent)
    assert objects(dataset, "images/0.jpg") == [
        ("crop", [10, 15, 30, 45]),
        ("weed", [40, 6, 72, 18]),
    ]
    assert_reads(dataset)


def test_255_is_void_among_indices_but_the_plant_in_black_and_white(tmp_path):
    void, plant = np.where(TRUTH == 2, 255, TRUTH).astype(np.uint8), (TRUTH > 0).astype(np.uint8)
    assert_reads(read_dataset(folder(tmp_path / "a", void)), void)
    root = folder(tmp_path / "b", plant * 255, plant > 0, np.dstack([plant * 255] * 3))
    assert_reads(read_dataset(root), plant)
    assert_reads(read_dataset(root, mask_foreground="black"), 1 - plant)


def test_grey_and_palette_masks_mix_and_spread_greys_are_classes(tmp_path):
    assert_reads(read_dataset(folder(tmp_path / "a", TRUTH, paletted(TRUTH, COLOURS))))
    spread = read_dataset(folder(tmp_path / "b", np.array([0, 128, 255], np.uint8)[TRUTH]))
    assert spread.class_names == ["background", "128", "255"]
    assert_reads(spread)


def test_colour_masks_and_palettes_that_differ_by_file(tmp_path):
    root = folder(tmp_path, paletted(TRUTH, COLOURS), paletted(2 - TRUTH, COLOURS[::-1]))
    assert read_dataset(root).class_names == ["background", "#00ff00", "#ff0000"]
    assert_reads(read_dataset(root))
    named = {"soil": "black", "crop": "#00ff00", "weed": "red"}
    dataset = read_dataset(folder(root, COLOURS[TRUTH]), mask_classes=named)
    assert dataset.class_names == NAMES
    assert_reads(dataset)


def test_cvats_and_roboflows_exports(tmp_path):
    cvat = folder(
        tmp_path / "a", COLOURS[TRUTH], image="JPEGImages/{}.jpg", mask="SegmentationClass/{}.png"
    )
    write(cvat / "SegmentationObject/0.png", Image.fromarray(TRUTH * 9))
    table = "# label:color_rgb:parts:actions\ncrop:0,255,0::\nbackground:0,0,0::\nweed:255,0,0::\n"
    write(cvat / "labelmap.txt", table)
    roboflow = folder(
        tmp_path / "b", TRUTH, image="train/{}.rf.a.jpg", mask="train/{}.rf.a_mask.png"
    )
    write(roboflow / "train/_classes.csv", "Pixel Value, Class\n0, background\n1, crop\n2, weed")
    for dataset in (read_dataset(cvat), read_dataset(roboflow, "semantic")):
        assert dataset.class_names == ["background", "crop", "weed"] and len(dataset.samples) == 1
        assert_reads(dataset)


def test_a_mask_of_a_sideways_photo_is_turned(tmp_path):
    stored = Image.fromarray(TRUTH).transpose(Image.Transpose.ROTATE_90)
    save_turned(folder(tmp_path, stored) / "images/0.jpg", noise(0))
    dataset = read_dataset(tmp_path)
    assert objects(dataset, "images/0.jpg")[0] == ("1", [10, 15, 30, 45])
    assert_reads(dataset)


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (np.pad(TRUTH, 3), "86x66.*80x60"),
        (TRUTH * 4, "4, 8 belong to none"),
        (noise(0), "smoothed"),
    ],
)
def test_faults_are_named(tmp_path, mask, words):
    write(folder(tmp_path, TRUTH, mask) / "classes.txt", "\n".join(NAMES))
    with pytest.raises(UserError, match=f"masks/1.png.*{words}"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("mask", ["semantics/{}.png", "images/{}_final_cut.png", "x/y/{}-s.png"])
def test_masks_are_found_by_their_look_in_any_folder_and_with_any_ending(tmp_path, mask):
    dataset = read_dataset(folder(tmp_path, TRUTH, TRUTH, mask=mask))
    assert len(dataset.samples) == 2
    assert_reads(dataset)


def test_two_masks_for_each_photo_are_refused_until_one_is_chosen(tmp_path):
    folder(folder(tmp_path, TRUTH, mask="images/{}_a.png"), TRUTH > 0, mask="images/{}_fg.png")
    with pytest.raises(UserError, match="_a.*_fg.*masks"):
        read_dataset(tmp_path)
    assert_reads(read_dataset(tmp_path, masks="_a"))
    assert_reads(read_dataset(tmp_path, masks="_fg"), (TRUTH > 0).astype(np.uint8))


@pytest.mark.parametrize("ending", ["jpg", "png"])
@pytest.mark.parametrize("in_colour", [False, True])
def test_masks_that_went_through_jpeg(tmp_path, ending, in_colour):
    truth = TRUTH if in_colour else (TRUTH > 0).astype(np.uint8)
    write(tmp_path / "m.jpg", Image.fromarray(COLOURS[truth] if in_colour else truth * 255))
    root = folder(tmp_path / "set", Image.open(tmp_path / "m.jpg"), mask=f"masks/{{}}.{ending}")
    (sample,) = (dataset := read_dataset(root)).samples
    assert len(dataset.class_names) == truth.max() + 1
    assert (semantic_map(sample, sample.size) == truth).mean() > 0.98


def test_indices_that_went_through_jpeg_are_refused(tmp_path):
    with pytest.raises(UserError, match="too close to be told apart"):
        read_dataset(folder(tmp_path, TRUTH, mask="masks/{}.jpg"))


def test_numbered_objects_take_the_one_class_or_the_class_under_them(tmp_path):
    boxes = [[10, 15, 30, 45], [40, 6, 72, 18]]
    with pytest.raises(UserError, match="may number the objects.*classes.txt"):
        read_dataset(folder(tmp_path, TRUTH), "segment")
    write(tmp_path / "classes.txt", "leaf\n")
    dataset = read_dataset(tmp_path, "segment")
    assert objects(dataset, "images/0.jpg") == [("leaf", box) for box in boxes]
    assert (instance_map(dataset.samples[0], (80, 60)) == TRUTH).all()
    write(tmp_path / "classes.txt", "\n".join(NAMES))
    expected = list(zip(NAMES[1:], boxes, strict=True))
    assert objects(read_dataset(tmp_path, "segment"), "images/0.jpg") == expected  # as regions
    folder(tmp_path, TRUTH.astype(np.uint16) * 300, mask="instances/{}.png")
    assert objects(read_dataset(tmp_path, "segment"), "images/0.jpg") == expected
    assert_reads(read_dataset(tmp_path, "semantic"))
