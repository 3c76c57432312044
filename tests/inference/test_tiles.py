"""Tiles, with a model that is never wrong, so that any error is the cutting's or the joining's."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from torch.nn import functional as F

import lightning_plants as lp
from helpers import QUICK, noise, write, yolo_folder
from lightning_plants.core.bands import cropped, planes
from lightning_plants.core.boxes import paired_iou
from lightning_plants.core.images import load_image
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.task import task_named
from lightning_plants.core.tiles import tiles_of
from lightning_plants.inference.predictor import Predictor


class FindsRed(torch.nn.Module):
    class_names, threshold = ("soil", "red"), 0.5

    def __init__(self, task, side):
        super().__init__()
        self.task, self.preprocessing = task_named(task), Preprocessing(side, tile=side)
        self.sizes = {}

    def predict_with_unknown(self, images, threshold):
        return [self.find((image[0] > 1.5).float()) for image in images], [False] * len(images)

    def find(self, red):
        if self.task.name == "semantic":
            return torch.stack([1 - red, red])
        places = ndimage.find_objects(ndimage.label(red)[0])
        boxes = torch.tensor([[x.start, y.start, x.stop, y.stop] for y, x in places]).float()
        masks = [F.interpolate(red[place][None, None], 28)[0] for place in places]
        masks = torch.cat([torch.zeros(0, 28, 28), *masks])
        ones = torch.ones(len(places))
        return lp.Detections(boxes.view(-1, 4), 0.9 * ones, ones.long(), masks)


class FindsRedOf16Px(FindsRed):
    """Trained on whole 96 px photos. It misses what is far smaller, and doubts what is larger."""

    def __init__(self):
        super().__init__("segment", 96)
        self.preprocessing, self.sizes = Preprocessing(96), {"photo": 96, "object": 16}

    def find(self, red):
        found = super().find(red)
        sides = (found.boxes[:, 2:] - found.boxes[:, :2]).amax(1)
        found.scores[sides > 24] = 0.7
        return found[sides > 8]


def squares(side, pitch, length):
    on = (np.arange(side) % pitch >= 8) & (np.arange(side) % pitch < 8 + length)
    return (np.outer(on, on)[..., None] * (255, 0, 0)).astype(np.uint8)


def field(seed, pitch):
    """One red rectangle somewhere in each cell of a grid."""
    rng, photo, boxes = np.random.default_rng(seed), np.zeros((500, 700, 3), np.uint8), []
    for top in range(0, 501 - pitch, pitch):
        for left in range(0, 701 - pitch, pitch):
            size = rng.integers(4, pitch - 2, 2)
            x, y = np.array([left, top]) + rng.integers(0, pitch - 1 - size)
            photo[y : y + size[1], x : x + size[0], 0] = 255
            boxes.append([x, y, x + size[0], y + size[1]])
    return photo, torch.tensor(boxes).float()


@pytest.mark.parametrize("seed", range(5))
def test_cores_cover_a_photo_once_and_tiles_are_of_one_size(seed):
    width, height, side = np.random.default_rng(seed).integers(32, 900, 3).tolist()
    covered, tiles = np.zeros((height, width), int), tiles_of((width, height), side // 3 + 32)
    for tile in tiles:
        covered[tile.core_in_photo] += 1
    assert (covered == 1).all() and len({tile.size for tile in tiles}) == 1


@pytest.mark.parametrize(("seed", "pitch"), [(0, 16), (1, 30), (2, 70), (3, 240)])
def test_each_object_counts_once_and_whole_even_if_larger_than_a_tile(seed, pitch):
    photo, boxes = field(seed, pitch)
    (found,) = Predictor(FindsRed("segment", 96)).predict(photo)
    assert len(found) == len(boxes)
    assert paired_iou(boxes[:, None], torch.from_numpy(found.boxes)).amax(1).min() > 0.99
    assert ((found.instances() > 0) == (photo[..., 0] > 0)).mean() > 0.995


def test_a_mosaic_gets_tiles_and_a_sharper_photo_of_the_same_view_does_not(caplog):
    mosaic, sharper = squares(480, 48, 16), squares(384, 192, 64)
    model = Predictor(FindsRedOf16Px())
    assert [len(found) for found in model.predict([mosaic, sharper, sharper * 0])] == [100, 4, 0]
    assert "480x480 are far larger than the training ones, and are cut into tiles" in caplog.text
    assert "384x384 are far larger than the training ones, and are read whole" in caplog.text
    assert len(model.predict(mosaic, tile=0)[0]) == 0


def test_an_empty_first_photo_does_not_settle_how_the_others_are_read():
    mosaic = squares(480, 48, 16)
    results = Predictor(FindsRedOf16Px()).predict([mosaic * 0, mosaic])
    assert [len(found) for found in results] == [0, 100]


def test_a_semantic_mask_is_put_together_pixel_for_pixel():
    photo, _ = field(0, 30)
    (found,) = Predictor(FindsRed("semantic", 96)).predict(photo)
    assert (found.mask == (photo[..., 0] > 0)).all()


@pytest.mark.parametrize(
    "config", ["mae_yolo", pytest.param("segment", marks=pytest.mark.slow), "semantic"]
)
def test_one_setting_tiles_training_validation_and_prediction(cli, tmp_path, config):
    root = yolo_folder(tmp_path / "data", [("train", 3), ("val", 2)])
    for label in root.glob("labels/*/*"):
        write(label, "1 0.25 0.25 0.75 0.25 0.5 0.75\n")
    own = QUICK if config == "mae_yolo" else ["--model.pretrained=false", "--data.image_size=64"]
    options = "--data.root=data", "--data.tile=48", "--trainer.max_epochs=1", "--out=run"
    assert "12 tiles of 48 px" in cli("fit", "-c", config, *own, *options)
    saved = json.loads(Path("run/metrics.json").read_text())["val"]
    assert json.loads(cli("validate", "run", "--json")) == pytest.approx(saved, abs=1e-5)
    for tile, option in ((48, []), (None, ["--tile=0"]), (32, ["--tile=32"])):
        cli("predict", "run", "data/images/val", f"--out=out{tile}", *option)
        assert json.loads(Path(f"out{tile}/made_by.json").read_text())["tile"] == tile


def test_audit_advises_a_tile_for_objects_that_would_vanish(cli, tmp_path):
    for seed in range(3):
        write(tmp_path / f"data/p{seed}.jpg", noise(seed).resize((3200, 1600), Image.NEAREST))
        write(tmp_path / f"data/p{seed}.txt", "0 0.5 0.5 0.0125 0.025\n")
    assert "--data.tile 640" in cli("audit", "data")
    assert "--data.tile" not in cli("audit", "data", "--data.tile=640")


def test_a_window_of_a_photo_keeps_its_bands():
    pixels = np.random.default_rng(0).integers(256, size=(40, 50, 5), dtype=np.uint8)
    window = load_image(cropped(load_image(pixels)[0], (10, 5, 30, 25)))[0]
    assert np.array_equal(planes(window, (5,), 5)[0], pixels[5:25, 10:30, 4])
