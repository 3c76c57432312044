from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import lightning_plants as lp
from helpers import narrow_model, noise, small_model, write
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.inference import activations
from lightning_plants.models.autoencoder import Autoencoder
from lightning_plants.models.model import Architecture


@lp.register_backbone("colours")
class Colours(nn.Sequential):
    feature_specs, size_multiple = (lp.FeatureSpec(3, 4),), 4

    def __init__(self):
        super().__init__(nn.AvgPool2d(4), nn.ReLU())

    def forward(self, images):
        return lp.Features.from_maps([super().forward(images)], images)


@pytest.mark.parametrize("crop", [None, 0.875])
def test_the_map_lies_on_what_names_the_class(crop):
    model = small_model(architecture=Architecture("colours", "linear"))
    model.head.linear.weight.data, model.preprocessing = torch.eye(3), Preprocessing(64, crop=crop)
    photo = np.zeros((100, 200, 3), np.uint8)
    photo[20:40, 60:80, 0] = photo[60:80, 115:135, 2] = 255
    for label, middle in ((0, (30, 70)), (2, (70, 125))):
        heat = activations.activation_map(model, Image.fromarray(photo), (200, 100), label)
        assert heat.shape == (100, 200)
        assert np.argwhere(heat > 0.5).mean(0) == pytest.approx(middle, abs=4)


@pytest.mark.parametrize(
    ("backbone", "head", "panels"),
    [
        ("resnet_light_sam", "faster_rcnn", {"split"}),
        ("vit_tiny_mae", "linear", {"attention"}),
        ("vit_tiny_mae", "yolo", {"attention"}),
        ("swin_t", "linear", set()),
        ("res_swin", "unet", set()),
        ("timm/mobilenetv4_conv_small", "linear", set()),
    ],
)
def test_any_backbone_is_explained(cli, tmp_path, backbone, head, panels):
    model = narrow_model(backbone, head).eval()
    model.threshold = 0.001
    lp.save_model(model, "model.safetensors")
    cli("explain", "model.safetensors", write(tmp_path / "a.jpg", noise(0)), "--out=out")
    assert "could not" not in Path("out/explanation.html").read_text()
    made = {path.name.split("_")[2] for path in Path("out/figures").iterdir()}
    assert made == {"activation", "features", *panels}
    heats = (activations.activation_map(model, noise(0), (80, 60), label) for label in range(3))
    assert max(heat.max() for heat in heats) == 1


def test_an_autoencoder_shows_its_reconstruction(cli, refusal, tmp_path):
    narrow = {"width": 16, "depth": 1, "num_heads": 2}
    parts = Architecture("vit_tiny_mae", "mae", None, narrow, {}, narrow)
    lp.save_model(Autoencoder(parts, [], Preprocessing(64)), "mae.safetensors")
    cli("explain", "mae.safetensors", write(tmp_path / "a.jpg", noise(0)), "--out=out")
    assert Path("out/figures/1_a_reconstruction_1.png").exists()
    assert "Unknown class" in refusal("explain", "mae.safetensors", "a.jpg", "--class=x")
    assert "cannot be read" in refusal("explain", "mae.safetensors", write(tmp_path / "b.jpg", ""))
