"""The sizes of the papers' models, as their configs build them."""

import json

import pytest
import torch
from torch import nn

import lightning_plants as lp
from helpers import count, small_model
from lightning_plants.inference.profiling import count_macs
from lightning_plants.models.model import Architecture


def uls_frcn(backbone):
    return small_model(5, 600, Architecture(backbone, "faster_rcnn", head_options={"c4": True}))


def papers_gflops(model):
    """Twice the MACs, with 4 for each BatchNorm output and 1 for each average, at 600 regions."""
    total = []

    def tally(layer, _, output):
        each = 4 if isinstance(layer, nn.BatchNorm2d) else layer.weight[0].numel()
        total.append(each * output.numel())

    for layer in model.to("meta").modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm2d):
            layer.register_forward_hook(tally)
    (level,) = model.encoder(torch.zeros(1, 3, 600, 600, device="meta")).maps
    assert level.shape == (1, 1024, 38, 38)
    rpn = model.head.rpn
    hidden = rpn.conv(level)
    assert [conv(hidden).shape[1] for conv in (rpn.scores, rpn.deltas)] == [18, 36]
    model.head([level], torch.zeros(600, 4, device="meta"), torch.zeros(600, device="meta"))
    return 2 * (sum(total) + 600 * 2048) / 1e9


@pytest.mark.parametrize(
    ("backbone", "parameters", "gflops"),
    [
        ("resnet50", 28_316_308, 940.972),
        ("resnet_light", 12_328_820, 324.406),
        ("resnet_light_sam", 12_330_388, 324.443),
    ],
)
def test_uls_frcn(backbone, parameters, gflops):
    model = uls_frcn(backbone)
    assert count(model) == parameters
    assert papers_gflops(model) == pytest.approx(gflops, abs=5e-4)


def test_mc_lcnn():
    model = small_model(1, 416, Architecture("mc_resnet", "gfl", "mc")).eval()
    assert count(model) == 11_301_256
    assert count_macs(model, torch.zeros(1, 3, 416, 416)) / 1e9 == pytest.approx(9.05, abs=0.005)


def test_the_cascade(cli):
    assert count(lp.create_backbone("res_swin")) == 21_310_854
    stages = [
        json.loads(
            cli("profile", "-c", f"deficit_{stage}", "--data.image_size=32", "--images=1", "--json")
        )["parameters"]
        for stage in ("gate", "segment", "detect")
    ]
    assert stages == [21_312_392, 35_673_799, 38_542_047] and sum(stages) == 95_528_238
