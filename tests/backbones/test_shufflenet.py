import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models import shufflenet_v2_x1_0

import lightning_plants as lp
from helpers import count, small_model
from lightning_plants.models.model import Architecture


@pytest.mark.parametrize(
    ("variant", "parameters", "mega_macs"),
    [
        ("", 1_263_854, 143.89),
        ("_se", 1_406_157, 144.04),
        ("_sk", 1_690_134, 147.26),
        ("_k5", 1_303_214, 151.29),
        ("_ks4", 1_266_458, 144.26),
        ("_liteconv", 923_278, 101.70),
        ("_csp", 924_061, 98.89),
    ],
)
def test_the_papers_counts(variant, parameters, mega_macs):
    model = small_model(10, 224, Architecture(f"shufflenet_v2{variant}", "linear")).eval()
    with FlopCounterMode(display=False) as flops:
        model.predict(torch.zeros(1, 3, 224, 224))
    assert count(model) == parameters
    assert flops.get_total_flops() / 2e6 == pytest.approx(mega_macs, abs=0.005)
    assert model.predict(torch.zeros(1, 3, 75, 101))[0].shape == (10,)  # odd maps


@pytest.fixture
def theirs(tmp_path):
    model = shufflenet_v2_x1_0()
    model(torch.randn(4, 3, 64, 64))  # moves BatchNorm's statistics
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    model.fc = torch.nn.Identity()
    return model


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("training", [False, True])
def test_the_base_equals_torchvisions(theirs, layout, training):
    ours = lp.create_backbone("shufflenet_v2", pretrained="weights.pth").to(memory_format=layout)
    images = torch.randn(3, 3, 96, 128)
    features = ours.train(training)(images.contiguous(memory_format=layout))
    torch.testing.assert_close(
        features.pooled, theirs.train(training)(images), atol=1e-4, rtol=1e-3
    )
    assert all(level.is_contiguous(memory_format=layout) for level in features.maps)


def test_published_weights_are_asked_of_torchvision(theirs, monkeypatch):
    fetch = "torchvision.models._api.load_state_dict_from_url"
    monkeypatch.setattr(fetch, lambda url, **_: "shufflenetv2_x1" in url and theirs.state_dict())
    ours = lp.create_backbone("shufflenet_v2", pretrained=True)
    assert torch.equal(ours.conv5[0].weight, theirs.conv5[0].weight)

    def unreachable(*_, **__):
        raise OSError("no route to host")

    monkeypatch.setattr(fetch, unreachable)
    with pytest.raises(lp.UserError, match="no route to host.*pretrained=False"):
        lp.create_backbone("shufflenet_v2", pretrained=True)


def test_a_variant_takes_the_layers_that_fit_and_names_the_rest(theirs, caplog):
    ours = lp.create_backbone("shufflenet_v2_se", pretrained="weights.pth")
    assert torch.equal(ours.stage3[2].branch2[3].weight, theirs.stage3[2].branch2[3].weight)
    assert "stage2.4.squeeze" in caplog.text


def test_other_weights_are_refused(tmp_path):
    torch.save({"conv1.0.weight": torch.zeros(24, 3, 3, 3)}, "some.pth")
    with pytest.raises(lp.UserError, match="do not fit 'shufflenet_v2'"):
        lp.create_backbone("shufflenet_v2", pretrained="some.pth")
    torch.save(torch.nn.Linear(1, 1), "code.pth")
    with pytest.raises(lp.UserError, match="cannot be read as weights"):
        lp.create_backbone("shufflenet_v2", pretrained="code.pth")
