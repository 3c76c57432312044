import pytest
import torch

from lightning_plants.training.schedule import Schedule


def reference(scheduler, steps, **settings):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    schedule, rates = scheduler(optimizer, **settings), []
    optimizer.step()
    for given in steps:
        schedule.step(*given)
        rates.append(optimizer.param_groups[0]["lr"])
    return rates


def test_decays_equal_torchs():
    schedulers = torch.optim.lr_scheduler
    by_epoch = reference(schedulers.ExponentialLR, [()] * 9, gamma=0.9)
    assert [
        Schedule("exponential", 70, 7, 0, 0.9)(7 * e + 3) for e in range(1, 10)
    ] == pytest.approx(by_epoch)
    stepped = reference(schedulers.MultiStepLR, [()] * 99, milestones=[70, 90], gamma=0.1)
    assert [Schedule("steps", 100, 10, 0, 0.1)(step) for step in range(1, 100)] == pytest.approx(
        stepped
    )

    scores = [(score,) for score in (torch.rand(60) + torch.arange(60).clamp(max=20) / 10).tolist()]
    schedule, rates = Schedule("plateau", 600, 10, 0, 0.1), []
    for (score,) in scores:
        schedule.observe(score)
        rates.append(schedule(5))
    assert rates == pytest.approx(
        reference(schedulers.ReduceLROnPlateau, scores, mode="max", threshold=0)
    )
    assert rates[-1] < 0.1
