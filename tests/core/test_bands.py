"""Any number of bands, at their full depth."""

import numpy as np
import pytest
import tifffile
import torch

import lightning_plants as lp
from helpers import QUICK, yolo_folder
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.task import task_named
from lightning_plants.models.bands import widen
from lightning_plants.models.model import create_backbone


def deep_folder(root, bands=5):
    """16-bit TIFFs whose band k holds 1,000 k, and a little that 8 bits would lose."""
    for seed, photo in enumerate(sorted(yolo_folder(root).rglob("*.jpg"))):
        cells = np.random.default_rng(seed).integers(0, 40, (12, 16, 1)).repeat(5, 0).repeat(5, 1)
        pixels = (1000 * np.arange(1, bands + 1) + cells).astype(np.uint16)
        pixels[: 5 + 5 * seed, 60:, :3] += 4000
        tifffile.imwrite(photo.with_suffix(".tif"), pixels, photometric=1, planarconfig="contig")
        photo.unlink()
    return root


@pytest.mark.parametrize("cache", ["disk", "none"])
@pytest.mark.parametrize(
    ("asked", "shown"), [(None, [1, 2, 3, 4, 5]), ("4,1,2", [4, 1, 2]), (5, [5] * 3)]
)
def test_batches_hold_the_chosen_bands_at_their_depth(tmp_path, asked, shown, cache):
    data = lp.PlantData(str(deep_folder(tmp_path)), 80, bands=asked, value_range=65535, cache=cache)
    data.prepare_for(task_named("detect"))
    sample = data.photos("val")[0]
    (canvas,) = data.pixels.fetch([sample])
    expected = tifffile.imread(sample.path)[..., np.subtract(shown, 1)]
    assert canvas[:60] * 257 == pytest.approx(expected, abs=0.01) and (canvas[60:] == 114).all()
    assert (data.preprocessing.load(sample.path)[0] == canvas).all()


@pytest.mark.parametrize(
    "name",
    ["resnet_light", "mc_resnet", "shufflenet_v2", "vit_tiny_mae", "timm/mobilenetv4_conv_small"],
)
def test_a_widened_backbone_sees_a_grey_image_as_before(name):
    backbone, grey = create_backbone(name, image_size=64).eval(), torch.randn(1, 1, 64, 64)
    before = backbone(grey.expand(-1, 3, -1, -1)).pooled
    widen(backbone, 5, name)
    torch.testing.assert_close(
        backbone(grey.expand(-1, 5, -1, -1)).pooled, before, atol=1e-4, rtol=1e-3
    )


def test_training_on_from_colours_with_every_augmentation(cli, refusal, tmp_path):
    from lightning_plants.datamodules.augment.pipeline import NAMES

    cli("fit", "-c", "mae_yolo", *QUICK, "--data.root", yolo_folder(tmp_path / "rgb"), "--out=a")
    fit = "fit", "-c", "mae_yolo", *QUICK, "--data.root", deep_folder(tmp_path / "deep")
    assert "asks for band 6" in refusal(*fit, "--data.bands=6,1")
    assert "from 1" in refusal(*fit, "--data.bands=0,1,2")
    cli(*fit, "--model.weights=a", f"--data.augment=[{','.join(NAMES)}]", "--out=b")
    assert lp.load("b").model.preprocessing.channels == 5
    assert lp.validate("b")["map"] == pytest.approx(lp.Run("b").metrics["val"]["map"], abs=1e-5)
    assert lp.load("b").predict("deep/images/val")[0].plot().mode == "RGB"
    assert Preprocessing(64).channels == 3
