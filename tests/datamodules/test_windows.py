from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lightning_plants as lp
from helpers import write
from lightning_plants.core.samples import Sample
from lightning_plants.core.task import task_named
from lightning_plants.datamodules.loading.windows import chosen_image_size, chosen_window


@pytest.mark.parametrize(
    ("photo", "side", "size", "has_window"),
    [(4000, 100, 640, True), (480, 10, 480, True), (640, 300, 320, False), (128, 9, 320, True)],
)
def test_the_sizes_follow_the_objects(photo, side, size, has_window):
    samples = [Sample(Path(), "", (photo, photo), np.array([[0.0, 0, side, side]]), np.zeros(1))]
    assert chosen_image_size(samples, None) == size
    assert bool(chosen_window(samples, None, size)) == has_window


def test_one_large_leaf_among_small_spots_rules_out_windows():
    boxes = np.array([[0.0, 0, 450, 450], *[[0, 0, 16, 16]] * 25])
    for labels in ([0] + [1] * 25, [0] * 26):
        assert not chosen_window(
            [Sample(Path(), "", (640, 640), boxes, np.array(labels))], None, 640
        )


def test_a_windows_boxes_lie_on_its_objects_wherever_the_images_are_kept(tmp_path):
    for number, split in enumerate(["train"] * 5 + ["val"]):
        photo = (
            np.random.default_rng(number)
            .integers(0, 99, (9, 12, 3), np.uint8)
            .repeat(16, 0)
            .repeat(16, 1)
        )
        photo[20 * number : 20 * number + 16, 100:124] = 255
        write(tmp_path / f"{split}/p{number}.png", Image.fromarray(photo))
        write(
            tmp_path / f"{split}/p{number}.txt",
            f"0 {112 / 192} {(20 * number + 8) / 144} {24 / 192} {16 / 144}",
        )
    epochs = []
    for place in ("device", "disk", "none"):
        data = lp.PlantData(str(tmp_path), 192, 4, cache=place, window=64)
        data.prepare_for(task_named("detect"))
        epochs.append([batch[:3] for batch in data.train_dataloader()])
    torch.testing.assert_close(epochs[1:], [epochs[0]] * 2, atol=0, rtol=0)
    assert len(epochs[0]) == 5 and next(iter(data.val_dataloader())).images.shape[-1] == 192
    seen = 0
    for images, targets, _ in epochs[0]:
        for image, boxes, valid in zip(images, targets.boxes, targets.valid, strict=True):
            white = (image[0] > 2).nonzero().flip(1)
            if valid[0]:
                seen += 1
                assert boxes[0].tolist() == pytest.approx(
                    [*white.amin(0).tolist(), *(white.amax(0) + 1).tolist()], abs=0.01
                )
            else:
                assert len(white) <= 0.3 * 16 * 24
    assert seen > 12
