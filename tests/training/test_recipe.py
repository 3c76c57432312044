import copy

import pytest
import torch

from helpers import small_model
from lightning_plants.core.system.hardware import has_bf16
from lightning_plants.training.callbacks.averaging import WeightAverage
from lightning_plants.training.callbacks.checkpoints import AtomicCheckpointIO
from lightning_plants.training.optimizer import OptimizerRecipe
from lightning_plants.training.schedule import Schedule


def test_learning_rates_fall_by_layer_and_only_matrices_decay():
    model = small_model()
    vit = model.encoder.backbone
    optimizer = OptimizerRecipe("adamw", 0.1, 0.9, 0.2, 0.5).make(model, lr=1.0)
    of = {p: (g["lr"], g["weight_decay"]) for g in optimizer.param_groups for p in g["params"]}
    assert of[model.head.convs[0].weight] == (1.0, 0.1)
    assert of[vit.blocks[1].qkv.weight] == (0.2, 0.1)
    assert of[vit.blocks[0].qkv.bias] == (0.1, 0)
    assert of[vit.class_token] == (0.05, 0)
    assert set(model.parameters()) - set(of) == {vit.positions}


@pytest.mark.parametrize("steps", [100, 100_000])
def test_warm_up_scales_with_the_run(steps):
    rates = [Schedule("cosine", steps, 10, 0.05, 0.1)(step) for step in range(steps)]
    assert rates.index(1) == steps // 20 - 1
    assert rates[0] > 0 and rates[-1] == pytest.approx(0.02, abs=1e-3)


@pytest.mark.parametrize("steps", [200, 5000])
def test_the_average_lags_by_a_share_of_the_run(steps):
    live = torch.nn.Linear(1, 1)
    live.weight.data.fill_(-1e6)  # a start that must be forgotten
    average = copy.deepcopy(live)
    averager = WeightAverage(live, average, share=0.1)
    for step in range(1, steps + 1):
        live.weight.data.fill_(step)
        averager.update(step)
    assert average.weight.item() == pytest.approx(steps / 1.1, rel=0.01)


@pytest.mark.parametrize(
    ("abilities", "native"),
    [({"avx2": True, "avx512_bf16": False}, False), ({"amx_bf16": True}, True)],
)
def test_bf16_is_used_only_on_cpus_that_have_it(monkeypatch, abilities, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: abilities)
    assert has_bf16("cpu") is native


def test_a_failed_save_keeps_the_previous_checkpoint(tmp_path):
    path = tmp_path / "last.ckpt"
    AtomicCheckpointIO().save_checkpoint({"epoch": 1}, path)
    with pytest.raises(TypeError):
        AtomicCheckpointIO().save_checkpoint({"epoch": (x for x in "2")}, path)
    assert torch.load(path) == {"epoch": 1} and list(tmp_path.iterdir()) == [path]
