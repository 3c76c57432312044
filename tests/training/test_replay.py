"""torch's own graph capture, over a stand-in for CUDA that records kernels and replays them.

A replay writes into the recorded tensors, as a CUDA graph does, so it shows stale inputs, aliased
gradients and values that were read on the host. It cannot see streams.
"""

import copy
from contextlib import nullcontext

import pytest
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import lightning_plants as lp
from helpers import full_targets
from lightning_plants.configs import shipped
from lightning_plants.core.losses import divided
from lightning_plants.training.fast_path.capture import CapturedLoss

WAITS = "_local_scalar_dense", "nonzero", "masked_select", "unique", "aten.equal", "bincount"


class Tape:
    def __init__(self, *_, **__):
        self.kernels = []

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for kernel, args, kwargs, recorded in self.kernels:
                for old, new in zip(
                    *map(tree_leaves, (recorded, kernel(*args, **kwargs))), strict=True
                ):
                    if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class Recording(TorchDispatchMode):
    def __init__(self, tape, **_):
        super().__init__()
        self.tape = tape

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        assert not any(name in str(kernel) for name in WAITS), f"{kernel} waits for the GPU"
        given = tree_map_only(torch.Tensor, lambda x: x.data, (args, kwargs or {}))
        result = kernel(*args, **kwargs or {})
        if not (kernel.is_view or "empty" in str(kernel) or torch.Tag.inplace_view in kernel.tags):
            self.tape.kernels.append(
                (kernel, *given, tree_map_only(torch.Tensor, lambda x: x.data, result))
            )
        return result


@pytest.fixture(autouse=True)
def _stand_in(monkeypatch):
    parts = {"CUDAGraph": Tape, "graph": Recording, "stream": lambda *_: nullcontext()}
    parts |= dict.fromkeys(("synchronize", "Stream", "graphs.graph_pool_handle"), lambda *_: 0)
    for name, part in parts.items():
        monkeypatch.setattr(f"torch.cuda.{name}", part)


def model_of(config):
    """The model of a config's sample."""
    settings = yaml.safe_load(shipped()[config].read_text())
    own, sample = (
        settings["model"]["init_args"],
        settings["sample"].get("model", {}).get("init_args", {}),
    )
    options = (
        own | {f"{x}_options": None for x in ("backbone", "neck", "head") if x in sample} | sample
    )
    kind = getattr(lp, settings["model"]["class_path"].rpartition(".")[2])
    classes = ["a"] if kind is lp.Regressor else list("abc")
    return kind(**options | {"pretrained": False}, classes=classes, image_size=64).model


def assert_replays_as_eager(config, is_mixed, tolerance):
    eager = model_of(config).to(memory_format=torch.channels_last)
    captured = CapturedLoss(replayed := copy.deepcopy(eager))
    for step, slots in enumerate((8, 16, 8)):
        images = torch.randn(2, 3, 64, 64).contiguous(memory_format=torch.channels_last)
        targets, results = full_targets(2, slots, 64, 64), []
        for model, terms in ((eager, eager.loss_terms), (replayed, captured)):
            torch.manual_seed(step)
            model.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, is_mixed):
                loss = sum(divided(terms(images, targets)).values())
            loss.backward()
            gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
            results.append((loss.detach(), torch.cat(gradients), *model.buffers()))
        assert not captured.failed
        torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("config", shipped())
def test_a_replayed_step_is_the_eager_one(config):
    assert_replays_as_eager(config, False, 1e-4)


def test_in_mixed_precision_a_float32_gradient_stays_float32():
    assert_replays_as_eager("shufflenet", True, 1e-5)
