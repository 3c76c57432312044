"""Our ResNet and Swins, on weights in timm's layout."""

import pytest
import timm
import torch
from safetensors.torch import save_file

import lightning_plants as lp
from lightning_plants.training.optimizer import freeze_first


def saved(name):
    model = timm.create_model(name).eval()
    for tensor in model.state_dict().values():
        if tensor.is_floating_point() and tensor.ndim < 3:
            tensor += torch.rand_like(tensor) * 0.05
    save_file(model.state_dict(), "model.safetensors")
    return model


@torch.no_grad()
def test_swin_t_equals_timms_and_takes_any_size():
    theirs, ours = (
        saved("swin_tiny_patch4_window7_224"),
        lp.create_backbone("swin_t", pretrained=".").eval(),
    )
    images = torch.randn(1, 3, 224, 224)
    torch.testing.assert_close(
        ours(images).maps[-1].permute(0, 2, 3, 1), theirs.forward_features(images)
    )
    sizes = [level.shape[2:] for level in ours(torch.randn(1, 3, 36, 300)).maps]
    assert sizes == [(9, 75), (5, 38), (3, 19), (2, 10)]


def test_res_swin_loads_the_blocks_that_match_and_names_the_rest(caplog):
    theirs, ours = (
        saved("swin_tiny_patch4_window7_224"),
        lp.create_backbone("res_swin", pretrained="."),
    )
    own, other = ours.stages[2].blocks[1].attn, theirs.layers[2].blocks[1].attn
    assert torch.equal(own.qkv.weight, other.qkv.weight)
    # The middle of a table is the bias of no offset, whatever the window.
    torch.testing.assert_close(
        own.relative_position_bias_table[112], other.relative_position_bias_table[84]
    )
    assert "stages.1.blocks.2" in caplog.text and "stages.2" not in caplog.text


@torch.no_grad()
def test_resnet50_is_timms_with_the_papers_strides():
    theirs, ours = saved("resnet50"), lp.create_backbone("resnet50", pretrained=".").eval()
    theirs.maxpool = torch.nn.MaxPool2d(3, 2, ceil_mode=True)
    for block in (theirs.layer2[0], theirs.layer3[0], theirs.layer4[0]):
        block.conv1.stride, block.conv2.stride = (2, 2), (1, 1)
    images = torch.randn(1, 3, 76, 100)
    torch.testing.assert_close(ours(images).maps[-1], theirs.forward_features(images))


def test_freezing_stops_at_the_first_random_layer():
    saved("resnet50")
    backbone = lp.create_backbone("resnet_light", pretrained=".")
    freeze_first(backbone, 0.5)
    frozen = [name for name, p in backbone.named_parameters() if not p.requires_grad]
    assert frozen == ["conv1.weight", "bn1.weight", "bn1.bias"] and not backbone.bn1.training


def test_a_light_resnet_takes_the_stem_and_the_shortcuts():
    theirs = saved("resnet50").state_dict()
    ours = lp.create_backbone("resnet_light_sam", pretrained=".").state_dict()
    same = [
        k for k, v in ours.items() if k.endswith("weight") and torch.equal(v, theirs.get(k, v + 1))
    ]
    assert same == [
        k for k in ours if k.endswith("weight") and ("downsample" in k or "layer" not in k)
    ]


@pytest.mark.parametrize("groups", [1, 4])
def test_split_sam_equals_a_loop_over_its_groups(groups):
    backbone = lp.create_backbone("resnet_light_sam", width=4, sam_groups=groups)
    attention, maps, parts = backbone.layer1[0].attention, torch.randn(2, 16, 9, 11), []
    for group in maps.chunk(groups, 1):
        parts.append(
            group * attention.conv(torch.stack([group.amax(1), group.mean(1)], 1)).sigmoid()
        )
    torch.testing.assert_close(attention(maps), torch.cat(parts, 1))
