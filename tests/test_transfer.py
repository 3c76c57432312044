from dataclasses import replace

import pytest
import torch

import lightning_plants as lp
from helpers import small_model
from lightning_plants.models.file import ModelFile
from lightning_plants.models.model import Architecture
from lightning_plants.models.transfer import carry_weights, with_backbone_of


def saved(model):
    lp.save_model(model, "earlier.safetensors")
    return ModelFile.read("earlier.safetensors")


@pytest.mark.parametrize(
    "backbone",
    [
        "shufflenet_v2_csp",
        "timm/resnet10t",
        "timm/mobilenetv4_conv_small",
        "timm/swin_tiny_patch4_window7_224",
        "timm/vit_small_patch14_dinov2",
    ],
)
def test_a_classifiers_backbone_fills_a_detectors_at_another_size(backbone):
    classifier = small_model(size=64, architecture=Architecture(backbone, "linear"))
    for parameter in classifier.parameters():
        torch.nn.init.constant_(parameter, 0.125)
    detector = small_model(size=128, architecture=Architecture(backbone, "yolo"))
    assert carry_weights(saved(classifier), detector) == ["backbone"]
    for parameter in detector.encoder.backbone.parameters():
        torch.testing.assert_close(parameter, torch.full_like(parameter, 0.125))


def test_a_head_is_carried_only_to_the_same_classes():
    earlier = saved(small_model(3))
    assert carry_weights(earlier, small_model(3))[-1] == "head"
    renamed = small_model(3)
    renamed.class_names.reverse()
    assert carry_weights(earlier, renamed) == ["backbone", "pyramid", "neck"]


def test_a_file_cannot_name_code_to_import():
    model = small_model()
    model.architecture = replace(model.architecture, backbone="os:getcwd")
    with pytest.raises(lp.UserError, match="never imports code"):
        with_backbone_of(saved(model), Architecture("", "linear"))
