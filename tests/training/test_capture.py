import copy

import pytest
import torch

from helpers import SMALL, needs_gpu, random_targets, small_model
from lightning_plants.core.losses import divided
from lightning_plants.core.structures import Targets
from lightning_plants.models.model import Architecture
from lightning_plants.training.fast_path.capture import CapturedLoss, detach_gradients

CLASSIFIER = Architecture("timm/resnet10t", "linear")
GFL = Architecture("shufflenet_v2", "gfl", head_options={"assigner": "aligned"})


def compare_with_eager(device, autocast=False, architecture=SMALL, **tolerance):
    """Steps of two batches each, whose slots change, with the weights moving between steps."""
    eager = small_model(architecture=architecture).to(device, memory_format=torch.channels_last)
    replayed = copy.deepcopy(eager)
    captured = CapturedLoss(replayed)
    for step in ((8, 8), (32, 8), (32, 32)):
        for slots in step:
            images = torch.randn(4, 3, 64, 64, device=device)
            targets = Targets(*(x.to(device) for x in random_targets(4, slots)[:3]))
            targets = targets._replace(classes=torch.rand(4, 3, device=device).softmax(1))
            for loss in (eager.loss, captured):
                with torch.autocast(device, torch.bfloat16, autocast):
                    losses = divided(loss(images, targets))
                sum(losses.values()).backward()
            detach_gradients(replayed)
        gradients = ({n: p.grad for n, p in m.named_parameters()} for m in (replayed, eager))
        torch.testing.assert_close(*gradients, **tolerance)
        torch.testing.assert_close(replayed.state_dict(), eager.state_dict(), **tolerance)
        torch.optim.SGD(eager.parameters(), 0.01).step()
        replayed.load_state_dict(eager.state_dict())
        eager.zero_grad()
        replayed.zero_grad()
    return captured


@needs_gpu
@pytest.mark.parametrize(("autocast", "tolerance"), [(False, 2e-3), (True, 3e-2)])
@pytest.mark.parametrize("architecture", [SMALL, CLASSIFIER, GFL])
def test_captured_gradients_equal_eager_ones(autocast, tolerance, architecture):
    assert not compare_with_eager(
        "cuda", autocast, architecture, atol=tolerance, rtol=tolerance
    ).failed


@needs_gpu
def test_a_part_that_waits_for_the_gpu_runs_eagerly_and_spoils_nothing(caplog):
    model = small_model().cuda()
    model.encoder.backbone.register_forward_hook(lambda _, __, out: out.pooled.sum().item() and out)
    captured, stream = CapturedLoss(model), torch.cuda.current_stream()
    targets = Targets(*(x.cuda() for x in random_targets(4, 8)[:3]))
    sum(divided(captured(torch.randn(4, 3, 64, 64, device="cuda"), targets)).values()).backward()
    assert captured.failed and "synchronizing" in caplog.text
    assert torch.cuda.current_stream() == stream and torch.rand(2, device="cuda").isfinite().all()


@needs_gpu
@pytest.mark.filterwarnings("error")
def test_the_capturing_step_draws_the_random_numbers_of_an_eager_one():
    options = {"drop_path_rate": 0.9}
    model = small_model(architecture=Architecture("swin_t", "linear", None, options)).cuda()
    images = torch.randn(8, 3, 64, 64, device="cuda")
    targets = Targets(None, None, None, classes=torch.rand(8, 3, device="cuda").softmax(1))
    losses = []
    for loss in (model.loss, CapturedLoss(model)):
        torch.manual_seed(1)
        losses.append(divided(loss(images, targets)))
    torch.testing.assert_close(*losses)


def test_capture_is_made_once_a_shape_and_leaves_batchnorm_alone(monkeypatch):
    """In place of CUDA: a recorder that warms up as torch does, and replays on fixed inputs."""
    recorded = []

    def record(function, examples, **_):
        recorded.append(function(*examples))

        class Through(torch.autograd.Function):
            @staticmethod
            def forward(ctx, given, fixed):
                fixed.data.copy_(given)
                return fixed.detach()

            @staticmethod
            def backward(ctx, gradient):
                return gradient, None

        return lambda *given: function(*map(Through.apply, given, [x.detach() for x in examples]))

    monkeypatch.setattr(torch.cuda, "make_graphed_callables", record)
    assert not compare_with_eager("cpu", atol=1e-4, rtol=1e-3).failed
    assert len(recorded) == 3  # the encoder, and the head at 8 and at 32 slots
    assert not compare_with_eager("cpu", architecture=CLASSIFIER, atol=1e-3, rtol=1e-3).failed
    assert len(recorded) == 4  # a classifier is one graph, whatever the slots


def test_a_failed_capture_is_told_once_and_training_goes_on(monkeypatch, caplog):
    def fail(function, examples, **_):
        function(*examples)
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(torch.cuda, "make_graphed_callables", fail)
    assert compare_with_eager("cpu").failed
    assert caplog.text.count("runs eagerly") == 1
