"""Every registered backbone with every registered head."""

import pytest
import torch

import lightning_plants as lp
from helpers import full_targets, narrow_model
from lightning_plants.core.registry import BACKBONES, HEADS, NECKS


def shipped(registry):
    """Other tests register parts of their own."""
    return [
        n for n in registry.names() if registry.find(n).__module__.startswith("lightning_plants")
    ]


def train_and_predict(model, targets, height=64, width=96):
    images = torch.randn(2, 3, height, width)
    losses = model.train().loss(images, targets)
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    sum(losses.values()).backward()
    trained = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    assert not [name for name, grad in trained.items() if grad is None or not grad.isfinite().all()]
    with torch.no_grad():
        found = model.eval().predict(images, 0.0)
    assert len(found) == 2
    for one in found:
        if model.task.name in ("classify", "semantic"):
            assert one.shape == ((3,) if model.task.name == "classify" else (3, height, width))
            torch.testing.assert_close(one.sum(0), torch.ones_like(one[0]))
        elif model.task.name == "regress":
            assert one.shape == (1,) and one.isfinite().all() and one.dtype == torch.float32
        else:
            assert len(one) and one.boxes.isfinite().all() and one.boxes.dtype == torch.float32
            assert (one.masks is not None and len(one.masks) == len(one)) == (
                model.task.name == "segment"
            )


@pytest.mark.parametrize("head", shipped(HEADS))
@pytest.mark.parametrize("backbone", [*shipped(BACKBONES), "timm/mobilenetv4_conv_small"])
def test_a_pair_trains_and_predicts_on_non_square_input(backbone, head):
    train_and_predict(narrow_model(backbone, head), full_targets(2, 8, 64, 96))


@pytest.mark.parametrize("name", ["efficientnet_b0", "resnet18", "convnext_atto", "regnetx_002"])
def test_a_head_of_fine_levels_leaves_no_timm_layer_without_a_gradient(name):
    train_and_predict(narrow_model(f"timm/{name}", "value"), full_targets(2, 8, 64, 96))


@pytest.mark.parametrize("neck", shipped(NECKS))
@pytest.mark.parametrize("head", ["yolo", "gfl", "agnostic", "agnostic_masks", "mask_rcnn", "unet"])
def test_any_neck_fits_between(neck, head):
    train_and_predict(narrow_model("shufflenet_v2_csp", head, neck), full_targets(2, 8, 64, 96))


@pytest.mark.parametrize("head", ["faster_rcnn", "mask_rcnn"])
def test_the_c4_head_at_a_size_that_does_not_halve(head):
    model = narrow_model("resnet_light_sam", head, size=100, c4=True, roi_size=4)
    train_and_predict(model, full_targets(2, 8, 76, 100), 76, 100)


@pytest.mark.parametrize("head", shipped(HEADS))
def test_under_bf16_boxes_and_losses_stay_float32(head):
    with torch.autocast("cpu", torch.bfloat16):
        train_and_predict(narrow_model("resnet_light", head), full_targets(2, 8, 64, 96))


@pytest.mark.parametrize("head", ["yolo", "gfl", "aligned", "agnostic", "faster_rcnn", "mask_rcnn"])
@pytest.mark.parametrize("case", ["empty", "one pixel", "crowded"])
def test_extreme_images(head, case):
    options = {"head": "gfl", "assigner": "aligned"} if head == "aligned" else {"head": head}
    targets = full_targets(2, 1024 if case == "crowded" else 8, 64, 96)
    targets.valid[:] = case != "empty"
    if case == "one pixel":
        targets.boxes[..., 2:] = targets.boxes[..., :2] + 1
    model = narrow_model("resnet_light", **options)
    train_and_predict(model, targets)
    assert (model.loss(torch.randn(2, 3, 64, 96), targets)["box"] > 0) == (case != "empty")


@pytest.mark.parametrize("backbone", ["swin_t", "timm/resnet18"])
def test_a_c4_head_needs_a_backbone_that_splits(backbone):
    with pytest.raises(lp.UserError, match="cannot be split.*resnet_light.*c4.*=False"):
        narrow_model(backbone, "faster_rcnn", c4=True)


def test_the_walk_covers_the_promised_names():
    assert set(shipped(HEADS)) == {
        "agnostic",
        "agnostic_masks",
        "linear",
        "yolo",
        "gfl",
        "faster_rcnn",
        "mask_rcnn",
        "points",
        "unet",
        "value",
    }
    assert len(shipped(BACKBONES)) == 16
