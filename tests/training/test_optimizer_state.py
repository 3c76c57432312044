"""The optimiser under fp16's scaler, and after a move to another machine."""

import copy

import pytest
import torch
from torch import nn

from lightning_plants.training.optimizer import OptimizerRecipe, clip_gradients


def step(model, optimizer, seed):
    optimizer.zero_grad()
    model(torch.randn(2, 3, 8, 8, generator=torch.manual_seed(seed))).square().sum().backward()
    optimizer.step()


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_a_run_resumed_in_another_memory_layout_takes_the_same_next_step(name):
    model, recipe = nn.Conv2d(3, 4, 3), OptimizerRecipe(name, 0.05, 0.9)
    step(model, optimizer := recipe.make(model, 0.01), 0)
    moved = copy.deepcopy(model).to(memory_format=torch.channels_last)
    (resumed := recipe.make(moved, 0.01)).load_state_dict(copy.deepcopy(optimizer.state_dict()))
    step(model, optimizer, 1)
    step(moved, resumed, 1)
    torch.testing.assert_close(moved.weight, model.weight)


def test_a_skipped_first_step_leaves_no_momentum(monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda x, **_: torch.full_like(x, 1e9))
    model, scaler = nn.Linear(2, 1, bias=False), torch.amp.GradScaler("cpu", init_scale=2)
    optimizer, before = OptimizerRecipe("sgd", 0, 0.9).make(model, 0.01), model.weight.clone()
    for value in (torch.inf, 1.0):
        optimizer.zero_grad()
        scaler.scale(model(torch.full((1, 2), value)).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    torch.testing.assert_close(model.weight, before - 0.01)


def test_clipping_by_value_keeps_an_overflow():
    weight = nn.Parameter(torch.zeros(3))
    weight.grad = torch.tensor([torch.inf, 5, -0.5])
    clip_gradients(torch.optim.SGD([weight]), 1, "value", None)
    assert weight.grad.tolist() == [torch.inf, 1, -0.5]
