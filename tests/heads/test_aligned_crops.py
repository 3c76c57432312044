import pytest
import torch
from torchvision.ops import roi_align

from lightning_plants.heads.regions import aligned_crops


@pytest.mark.parametrize("samples", [1, 2])
def test_crops_in_training_are_torchvisions_with_its_gradients(samples):
    torch.manual_seed(0)
    level = torch.randn(2, 5, 9, 13, requires_grad=True)
    corners = torch.rand(200, 2) * 90 - 25  # also past each edge
    boxes = torch.cat([corners, corners + torch.rand(200, 2) * 60], 1)
    images = torch.randint(2, (200,))
    ours = aligned_crops([level], [4], boxes, images, 7, samples)
    theirs = roi_align(level, torch.cat([images[:, None], boxes], 1), 7, 1 / 4, samples, True)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    slope = torch.randn_like(theirs)
    slopes = (torch.autograd.grad(own, level, slope)[0] for own in (ours, theirs))
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=0)
