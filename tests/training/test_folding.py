from contextlib import ExitStack

import pytest
import torch

import lightning_plants as lp
from helpers import narrow_model
from lightning_plants.models.folding import fold_fixed_norms


def is_folded(module):
    return any("forward" in vars(layer) for layer in module.modules())


@pytest.mark.parametrize("name", ["timm/mobilenetv4_conv_small", "resnet_light", "mc_resnet"])
def test_folding_keeps_the_results_and_the_weights_and_can_be_undone(name):
    backbone, images = narrow_model(name, "gfl").encoder.backbone, torch.randn(4, 3, 64, 64)
    backbone(images)
    before = backbone.eval().requires_grad_(False)(images).maps
    weights = list(backbone.state_dict())
    with ExitStack() as undo:
        fold_fixed_norms(backbone, 64, undo)
        assert is_folded(backbone) and list(backbone.state_dict()) == weights
        torch.testing.assert_close(backbone(images).maps, before, atol=1e-4, rtol=1e-3)
    assert not is_folded(backbone)


def test_neighbours_that_do_not_run_in_turn_are_not_folded():
    class Apart(torch.nn.Sequential):
        def forward(self, images):
            return lp.Features.from_maps([self[1](self[0](images).relu())], images)

    layers = Apart(torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3)).requires_grad_(False)
    layers(torch.randn(2, 3, 4, 4) + 5)
    fold_fixed_norms(layers.eval(), 4)
    assert not is_folded(layers)
