from contextlib import ExitStack

import pytest
import torch

from lightning_plants.training.fast_path.depthwise import speed_up_depthwise


@pytest.mark.parametrize(
    ("kernel", "stride", "padding"),
    [(3, 2, 1), (5, 2, 2), (5, 1, 2), (4, 2, 1), (7, 1, 3), (3, 2, 0)],
)
@pytest.mark.parametrize("mixed", [False, True])
def test_results_and_gradients_are_pytorchs(kernel, stride, padding, mixed):
    conv = torch.nn.Conv2d(6, 6, kernel, stride, padding, groups=6, bias=False)
    maps, both = torch.randn(2, 6, 9, 12, requires_grad=True), []
    with ExitStack() as undo:
        for _ in range(2):
            with torch.autocast("cpu", torch.bfloat16, mixed):
                result = conv(maps)
            both.append([result, *torch.autograd.grad(result.sin().sum(), [maps, conv.weight])])
            speed_up_depthwise(conv, undo)
    assert "Depthwise" in result.grad_fn.name()
    torch.testing.assert_close(*both, atol=0.05 if mixed else 1e-4, rtol=0.02 if mixed else 1e-4)
