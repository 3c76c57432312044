import torch
from torchvision.ops import complete_box_iou_loss

from helpers import random_boxes
from lightning_plants.core.boxes import complete_iou
from lightning_plants.core.structures import by_image
from lightning_plants.core.suppression import suppress


def test_ciou_and_its_gradient_equal_torchvisions():
    a, b = random_boxes(500).requires_grad_(), random_boxes(500)
    ours, theirs = 1 - complete_iou(a, b), complete_box_iou_loss(a, b)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), a) for x in (ours, theirs)))


def test_suppression_has_no_cap_keeps_classes_apart_and_ignores_autocast():
    corners = torch.cartesian_prod(torch.arange(20.0), torch.arange(20.0)) * 31
    boxes = torch.cat([corners, corners + 20], 1)
    candidates = torch.cat([boxes, boxes + 1, boxes, boxes])[None]
    scores = torch.tensor([0.9, 0.8, 0.7, 0.1]).repeat_interleave(400)[None]
    labels = torch.tensor([0, 0, 1, 2]).repeat_interleave(400)[None]
    with torch.autocast("cpu", torch.bfloat16):
        (found,) = by_image(suppress(candidates, scores, labels, threshold=0.5, iou=0.5), 1)
    assert found.labels.tolist() == [0] * 400 + [1] * 400
    assert sorted(found.boxes[:400].tolist()) == sorted(boxes.tolist())
