import json

import pytest
import torch

from helpers import small_model
from lightning_plants.inference import profiling
from lightning_plants.models.model import Architecture


@pytest.fixture(autouse=True)
def _threads_as_they_were():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def test_a_config_is_profiled_at_full_size_without_weights(cli):
    options = "--classes=10", "--threads=1", "--images=3", "--edge", "2", "0.2034", "--json"
    result = json.loads(cli("profile", "-c", "shufflenet", "--data.enhancer=unsharp", *options))
    assert (result["parameters"], result["image_size"], result["threads"]) == (923_278, 224, 1)
    assert result["macs"] == pytest.approx(101.70e6, rel=1e-4) and result["edge_fps_estimate"] == 4
    stages = [result[f"{stage}_ms"] for stage in ("preprocess", "enhancer", "latency")]
    assert min(stages) > 0 and result["fps"] == pytest.approx(1000 / sum(stages), rel=1e-3)


def test_a_trained_model_and_the_estimates_label(cli, refusal, run):
    assert "on a Jetson Nano, from MACs alone; not measured" in cli("profile", run, "--images=1")
    assert "--threads is 0" in refusal("profile", run, "--threads=0")
    assert "takes no settings" in refusal("profile", run, "--data.image_size=32")


def test_a_mask_head_that_finds_nothing(cli):
    assert "mask_rcnn head, 3 classes" in cli("profile", "-c", "segment", "--images=1")


def test_attention_is_counted():
    options = {"width": 32, "depth": 1, "num_heads": 2}
    model = small_model(3, 64, Architecture("vit_tiny_mae", "linear", backbone_options=options))
    expected = 16 * 768 * 32 + 17 * 12 * 32**2 + 2 * 17**2 * 32 + 32 * 3
    assert profiling.count_macs(model.eval(), torch.zeros(1, 3, 64, 64)) == expected


@pytest.mark.slow
def test_the_edge_references_macs_are_those_of_the_papers_origin():
    model = small_model(5, 600, Architecture("resnet50", "faster_rcnn", head_options={"c4": True}))
    macs = profiling.count_macs(model.eval(), torch.randn(1, 3, 600, 600))
    assert macs / 1e9 == pytest.approx(profiling.JETSON_NANO_GMACS, abs=0.05)
