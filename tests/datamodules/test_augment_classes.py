import pytest
import torch
from torchvision.transforms import functional as F

from helpers import noise, random_targets
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.structures import Batch
from lightning_plants.datamodules.augment.pipeline import Augment


def batch_of(images):
    count, side = len(images), images.shape[-1]
    targets = random_targets(count, 8)._replace(classes=torch.eye(3)[torch.arange(count) % 3])
    return Batch(images, targets, torch.full((count, 2), float(side)))


@pytest.mark.parametrize("names", [["mixup"], ["cutmix"], ["cutmix", "flip"], ["mosaic"]])
def test_a_label_is_mixed_as_its_pixels_are(names):
    """Each class is a pure colour, so an image's mean colour is its due label."""
    colours = (255 * torch.eye(3)[torch.arange(24) % 3])[..., None, None].expand(-1, -1, 64, 64)
    mixed = Augment(names, dict.fromkeys(names, 0.8))(batch_of(colours))
    # Mosaic can leave grey padding, which belongs to its tile's image.
    tolerance = 0.2 if "mosaic" in names else 1e-3
    shares = mixed.targets.classes
    torch.testing.assert_close(shares, mixed.images.mean((2, 3)) / 255, atol=tolerance, rtol=0)
    torch.testing.assert_close(shares.sum(1), torch.ones(24))
    assert (shares.amax(1) < 0.95).sum() > 8


def test_a_resized_crop_is_a_window_of_a_fifth_to_all_of_the_canvas():
    ramp = (torch.arange(80.0) + 0.5).expand(80, 80)
    images = torch.stack([ramp, ramp.T, ramp * 0]).expand(300, -1, -1, -1)
    out = Augment(["resized_crop"], side=64)(batch_of(images)).images
    width, height = (
        (out[:, 0, 32, 48] - out[:, 0, 32, 16]) / 40,
        (out[:, 1, 48, 32] - out[:, 1, 16, 32]) / 40,
    )
    assert out.shape[2:] == (64, 64) and out[:, 2, 2:-2, 2:-2].abs().max() < 0.01  # no padding
    assert 0.199 < (width * height).min() < 0.25 and 0.9 < (width * height).max() < 1.001
    assert 0.749 < (width / height).min() < 0.8 and 1.25 < (width / height).max() < 1.334


@pytest.mark.parametrize("names", [[], ["flip"]])
def test_without_a_crop_training_sees_what_prediction_does(names):
    preprocessing = Preprocessing(224, crop=0.875)
    photo = noise(0, (400, 300))
    canvas = torch.tensor(preprocessing.load(photo)[0]).permute(2, 0, 1)[None]
    trained = Augment(names, {"flip": 0}, 224)(batch_of(canvas)).images
    torch.testing.assert_close(
        preprocessing.normalise(trained), preprocessing.normalise(canvas), atol=1e-3, rtol=0
    )

    usual = F.normalize(
        F.to_tensor(F.center_crop(F.resize(photo, 256), 224)), preprocessing.mean, preprocessing.std
    )
    assert (preprocessing.normalise(canvas)[0] - usual).abs().mean() < 0.03
