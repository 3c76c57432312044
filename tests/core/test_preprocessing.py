import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import normalize

from lightning_plants.core.images import PAD
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.structures import Detections


@pytest.mark.parametrize("size", [(2001, 1203), (333, 1000), (40, 30)])
def test_a_painted_box_comes_back_to_its_own_pixels(tmp_path, size):
    box = [size[0] // 4, size[1] // 3, size[0] // 2, size[1] * 9 // 10]
    photo = Image.new("RGB", size)
    photo.paste((255, 255, 255), box)
    photo.save(tmp_path / "a.jpg", quality=95)
    preprocessing = Preprocessing(128)
    canvas, original = preprocessing.load(tmp_path / "a.jpg")
    assert original == size and canvas.shape == (128, 128, 3) and (canvas[-1, -1] == PAD).all()
    y, x = np.nonzero(canvas[..., 0] > 128)
    seen = torch.tensor([[x.min(), y.min(), x.max() + 1, y.max() + 1]]).float()
    back = preprocessing.restore(Detections(seen, torch.ones(1), torch.zeros(1)), size)
    assert back.boxes[0].tolist() == pytest.approx(box, abs=max(size) / 128)


def test_detections_are_clipped_to_the_photo_and_those_on_the_padding_go():
    boxes = torch.tensor([[-5.0, 10, 70, 40], [5, 40, 20, 60]])
    found = Preprocessing(64).restore(Detections(boxes, torch.ones(2), torch.zeros(2)), (128, 64))
    assert found.boxes.tolist() == [[0, 20, 128, 64]]


def test_normalising_equals_torchvisions():
    images, preprocessing = torch.rand(2, 3, 8, 8) * 255, Preprocessing(8)
    ours = preprocessing.normalise(images)
    torch.testing.assert_close(ours, normalize(images / 255, preprocessing.mean, preprocessing.std))
