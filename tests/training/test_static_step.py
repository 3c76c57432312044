"""The step must be fit for a CUDA graph. Meta tensors hold no values, so any read of one fails."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import lightning_plants as lp
from helpers import SMALL, full_targets
from lightning_plants.core.structures import Batch
from lightning_plants.datamodules.augment.pipeline import NAMES, Augment
from lightning_plants.models.model import Architecture
from lightning_plants.training.callbacks.averaging import WeightAverage


class Kernels(TorchDispatchMode):
    """Lists each operation with its shapes and constants, and refuses host memory and masks."""

    def __init__(self):
        super().__init__()
        self.trace = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        values = tree_leaves([args, kwargs, result])
        if not all(x.is_meta for x in values if torch.is_tensor(x)):
            raise RuntimeError(f"{operation} touches the host")
        is_put = "index_put" in str(operation)
        if is_put and any(x is not None and x.dtype == torch.bool for x in args[1]):
            raise RuntimeError(f"{operation} counts a mask on the host")
        self.trace.append((operation, tree_map_only(torch.Tensor, torch.Tensor.size, values)))
        return result


class NoUploads(TorchFunctionMode):
    """Refuses Python data that becomes a tensor: on meta, no kernel shows that copy."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        index = args[1] if name in ("__getitem__", "__setitem__") else ()
        has_list = any(type(x) is list for x in (index if type(index) is tuple else [index]))
        if has_list or name in ("tensor", "as_tensor", "new_tensor"):
            raise RuntimeError(f"{name} uploads from the host")
        return function(*args, **kwargs or {})


def traced(step):
    with Kernels() as kernels, NoUploads():
        step()
    return kernels.trace


@pytest.mark.parametrize(
    "hazard",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x.any()),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: x[[0, 2]],
        lambda x: x.index_put((x > 0,), x.sum()),
        lambda x: x * x.new_tensor([1.0, 2.0, 3.0]),
        lambda x: x + torch.arange(3).to(x.device),
    ],
)
def test_the_guard_catches_hazards(hazard):
    x = torch.ones(3, device="meta")
    with pytest.raises((RuntimeError, NotImplementedError)):
        traced(lambda: hazard(x))


@pytest.mark.parametrize(
    ("kind", "architecture"),
    [
        (lp.Detector, SMALL),
        (lp.Detector, replace(SMALL, backbone="timm/resnet10t", backbone_options={})),
        (partial(lp.Classifier, label_smoothing=0.1), Architecture("shufflenet_v2_sk", "linear")),
        (lp.Detector, Architecture("mc_resnet", "gfl", "mc")),
        (lp.Detector, Architecture("mc_resnet", "agnostic")),
        (lp.Detector, Architecture("mc_resnet", "points")),
        (
            lp.Detector,
            Architecture("resnet_light_sam", "gfl", head_options={"assigner": "aligned"}),
        ),
        (lp.Segmenter, Architecture("res_swin", "unet")),
        (lp.Segmenter, Architecture("shufflenet_v2", "unet", head_options={"dice_weight": 1})),
        (lp.Regressor, Architecture("shufflenet_v2", "value")),
        (lp.MaskedAutoencoder, replace(SMALL, head="mae", head_options={"depth": 1})),
    ],
)
def test_the_training_step_reads_nothing_on_the_host(kind, architecture):
    task = kind(**vars(architecture), pretrained=False, classes=list("abc"), image_size=64)
    task.model.to("meta")
    task.average.to("meta")
    averager = WeightAverage(task.model, task.average, 0.1)
    raw = Batch(
        torch.zeros(4, 3, 64, 64, dtype=torch.uint8),
        full_targets(4, 8, 64, 64),
        torch.ones(4, 2),
    )
    raw = tree_map_only(torch.Tensor, lambda x: x.to("meta"), raw)

    def step():
        batch = Augment(NAMES)(raw)
        batch = batch._replace(images=task.model.preprocessing.normalise(batch.images))
        task.zero_grad()
        task.training_step(batch, 0).backward()
        torch.nn.utils.clip_grad_norm_(task.model.parameters(), 1.0)
        averager.update(100)

    traces = [traced(step) for _ in range(3)]
    assert len(traces[1]) > 500 and traces[1] == traces[2]
