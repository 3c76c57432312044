from dataclasses import replace

import pytest
import torch

import lightning_plants as lp
from helpers import SMALL, count, random_targets, small_model
from lightning_plants.models.model import Architecture


@pytest.mark.parametrize(
    ("backbone", "encoder", "rest"),
    [("vit_large_mae", 303_301_632, 8_933_026), ("vit_base_mae", 85_798_656, 7_802_402)],
)
def test_the_papers_parameter_counts(backbone, encoder, rest):
    with torch.device("meta"):
        model = small_model(13, 224, Architecture(backbone, "yolo"))
    assert count(model.encoder.backbone) == encoder
    assert count(model) - encoder == rest


@pytest.mark.parametrize(
    "backbone",
    [
        "vit_tiny_mae",
        "timm/resnet10t",
        "timm/mobilenetv4_conv_small",
        "timm/convnext_atto",
        "timm/swin_tiny_patch4_window7_224",  # gives NHWC, and is built for one size
        "timm/vit_small_patch14_dinov2",  # 14 px patches
        "timm/inception_v3",  # its maps are smaller than size / stride
    ],
)
def test_a_backbone_trains_and_predicts_on_non_square_input(backbone):
    model = small_model(
        size=128, architecture=replace(SMALL, backbone=backbone, backbone_options={})
    )
    images = torch.randn(2, 3, 96, 160)
    sizes = [tuple(level.shape[2:]) for level in model.encoder(images).maps]
    assert sizes == [(12, 20), (6, 10), (3, 5)]
    sum(model.loss(images, random_targets(2, 8)).values()).backward()
    assert not [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None]
    assert all(len(found) for found in model.eval().predict(images, 0.0))


def test_other_strides_give_other_levels():
    options = {"neck_options": {"widths": [8] * 4}, "head_options": {"strides": [4, 8, 16, 32]}}
    model = small_model(architecture=replace(SMALL, **options))
    assert [m.shape[2] for m in model.encoder(torch.zeros(2, 3, 64, 64)).maps] == [16, 8, 4, 2]


def test_a_backbone_that_misstates_its_strides_is_refused():
    model = small_model()
    model.encoder.backbone.feature_specs = (lp.FeatureSpec(32, 8),)
    with pytest.raises(lp.UserError, match=r"\(32, 8, 8\).*\(32, 4, 4\)"):
        model.predict(torch.zeros(1, 3, 64, 64))
