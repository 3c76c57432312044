import copy
import shutil
from contextlib import ExitStack

import pytest
import torch

from helpers import random_targets, small_model
from lightning_plants.models.model import Architecture
from lightning_plants.training.fast_path import blocks
from lightning_plants.training.memory import _saved_bytes


def gradients(model):
    torch.manual_seed(1)
    sum(model.loss(torch.randn(2, 3, 64, 64), random_targets(2, 8)).values()).backward()
    return {name: p.grad for name, p in model.named_parameters()}


@pytest.mark.parametrize(
    ("backbone", "count"),
    [
        ("vit_tiny_mae", 12),
        ("timm/vit_small_patch14_dinov2", 12),
        ("timm/swin_tiny_patch4_window7_224", 12),
        ("shufflenet_v2_sk", 0),
    ],
)
def test_blocks_are_found(backbone, count):
    model = small_model(architecture=Architecture(backbone, "linear"))
    assert len(blocks.transformer_blocks(model)) == count


def test_recomputing_keeps_the_gradients_and_saves_memory():
    plain = small_model()
    lean = copy.deepcopy(plain)
    blocks.recompute_activations(lean, undo := ExitStack())
    torch.testing.assert_close(gradients(lean), gradients(plain))
    assert _saved_bytes(lean, 64) < 0.8 * _saved_bytes(plain, 64)
    undo.close()
    assert _saved_bytes(lean, 64) == _saved_bytes(plain, 64)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not shutil.which("g++"), reason="compiling for the CPU needs g++")
def test_compiled_blocks_share_one_graph_and_keep_the_gradients():
    plain = small_model()
    compiled = copy.deepcopy(plain)
    with ExitStack() as undo:
        blocks.compile_blocks(compiled, undo)
        torch._dynamo.utils.counters.clear()
        torch.testing.assert_close(gradients(compiled), gradients(plain), atol=1e-4, rtol=1e-3)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1


def test_only_a_long_run_of_a_transformer_is_compiled():
    with torch.device("meta"):
        large = small_model(size=224, architecture=Architecture("vit_large_mae", "linear"))
        small = small_model(size=224, architecture=Architecture("shufflenet_v2", "linear"))
    assert blocks.repays_compiling(large, 10**6) and not blocks.repays_compiling(large, 10**4)
    assert not blocks.repays_compiling(small, 10**9)
