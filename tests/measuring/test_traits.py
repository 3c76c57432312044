"""Traits of drawn shapes, against their geometry and against scikit-image."""

import math

import numpy as np
import pytest
from PIL import Image
from skimage import color, measure

from helpers import drawn_shape
from lightning_plants.datamodules.shapes import rotated
from lightning_plants.measuring.regions import ClassMap, Part, Region, objects_in
from lightning_plants.measuring.sharpening import sharpened
from lightning_plants.measuring.traits import TRAITS, colours_of, figure_of

TURN = np.linspace(0, 2 * np.pi, 720, endpoint=False)
# Each outline, with its length and its width.
SHAPES = {
    "ellipse": (np.c_[150 * np.cos(TURN), 55 * np.sin(TURN)], 300, 110),
    "circle": (np.c_[80 * np.cos(TURN), 80 * np.sin(TURN)], 160, 160),
    "rectangle": (np.array([(-140, -60), (140, -60), (140, 60), (-140, 60.0)]), 280, 120),
    "square": (np.array([(-80, -80), (80, -80), (80, 80), (-80, 80.0)]), 160, 160),
    "leaf": (np.c_[170 * np.cos(TURN), 75 * np.sin(TURN) * abs(np.sin(TURN))], 340, 150),
}


def traits(pixels, homography=None):
    return dict(zip(TRAITS, figure_of(Region(pixels, 0, 0, "x"), homography).traits, strict=False))


@pytest.mark.parametrize("name", SHAPES)
def test_a_drawn_shape_has_its_true_size_at_any_angle(name):
    outline, length, width = SHAPES[name]
    after = np.roll(outline, 1, 0)
    area = abs((outline[:, 0] * after[:, 1] - outline[:, 1] * after[:, 0]).sum()) / 2
    perimeter = np.hypot(*(outline - after).T).sum()
    for angle in (0, 3, 11, 22.5, 30, 45, 71, 90, 133):
        found = traits(drawn_shape(rotated(outline, angle) + np.array([200.3, 199.6]), (400, 400)))
        sizes = found["area"], found["length"], found["width"]
        assert sizes == pytest.approx((area, length, width), 0.01), angle
        assert found["perimeter"] == pytest.approx(perimeter, 0.03), angle
        assert found["circularity"] == pytest.approx(4 * math.pi * area / perimeter**2, 0.05)
        assert found["solidity"] > 0.98


@pytest.mark.parametrize("seed", range(5))
def test_a_lobed_shape_with_a_hole_agrees_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    radius = 90 + 25 * np.sin(rng.integers(3, 7) * TURN)
    outline = rotated(np.c_[1.6 * radius * np.cos(TURN), radius * np.sin(TURN)], 70 * seed)
    pixels = drawn_shape(outline + 200, (400, 400))
    pixels[190:215, 180:200] = False
    (expected,), found = measure.regionprops(pixels.astype(int)), traits(pixels)
    assert found["area"] == pytest.approx(expected.area)
    assert found["filled_area"] == pytest.approx(expected.area_filled)
    assert found["solidity"] == pytest.approx(expected.solidity, 0.015)
    assert found["eccentricity"] == pytest.approx(expected.eccentricity, abs=0.002)


def test_any_few_pixels_have_finite_traits_and_their_exact_area():
    rng = np.random.default_rng(0)
    for _ in range(200):
        pixels = rng.random(rng.integers(1, 9, 2)) < rng.uniform(0.2, 1)
        if pixels.any():
            found = traits(pixels, np.diag([0.5, 0.25, 1]))
            assert np.isfinite(list(found.values())).all() and found["length"] >= found["width"] > 0
            assert found["area"] == pytest.approx(pixels.sum() / 8)


def test_colour_is_the_mean_lab_of_the_objects_own_pixels():
    photo = np.zeros((20, 30, 3), np.uint8)
    photo[5:10, 5:10], photo[5:10, 10:15] = (40, 140, 30), (200, 60, 20)
    found = colours_of([Region(photo.any(2), 0, 0, "x")], Image.fromarray(photo))
    assert found[0] == pytest.approx(color.rgb2lab(photo)[photo.any(2)].mean(0), abs=0.01)


def test_lesions_are_part_of_their_leaf_from_pixel_classes_and_from_nested_objects():
    labels = np.zeros((60, 100), np.uint8)
    labels[10:50, 5:45] = labels[10:30, 60:90] = 1
    labels[20:25, 20:28] = labels[10:14, 5:15] = labels[52:56, 70:76] = 2  # inside, rim, stray
    names = ["soil", "leaf", "spot"]
    apart = objects_in(ClassMap(labels, names), None)
    assert [region.name for region in apart] == ["leaf"] * 2 + ["spot"] * 3
    for found in (ClassMap(labels, names), apart):
        sick, sound = objects_in(found, "leaf")
        assert (sick.pixels.sum(), sick.parts) == (1600, {"spot": Part(80, 2)})
        assert (sound.pixels.sum(), sound.parts) == (600, {})


def lobed_leaf():
    radius = 200 + 9 * np.sin(30 * TURN)
    truth = drawn_shape(np.c_[radius * np.cos(TURN), radius * np.sin(TURN)] + 260, (520, 520))
    box = np.array([45, 54, 466, 473], np.float32)  # a few pixels off, as a model's is
    blurred = Image.fromarray(truth.astype(np.float32)).resize(
        (14, 14), Image.BOX, (51, 51, 469, 469)
    )
    return truth, box, np.asarray(blurred.resize((28, 28), Image.BILINEAR))


def test_a_coarse_mask_is_moved_onto_the_photos_edges_and_stays_where_there_are_none():
    from lightning_plants.core.ops.masks import mask_patch

    truth, box, mask = lobed_leaf()
    noise = np.random.default_rng(0).normal(0, 8, (520, 520, 3))

    def found(background):
        colours = np.where(truth[..., None], (60, 120, 50), background) + noise
        photo = Image.fromarray(colours.astype(np.uint8))
        return Region(*sharpened(mask, box, photo), "x").within((0, 0, 520, 520))

    coarse = Region(*mask_patch(mask, box), "x").within((0, 0, 520, 520))
    assert (found((150, 120, 100)) != truth).sum() < (coarse != truth).sum() / 4
    assert (found((60, 120, 50)) != coarse).sum() < 0.01 * truth.sum()
