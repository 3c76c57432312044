"""The batched pieces of the two-stage heads, against torchvision's, which loop over images."""

import pytest
import torch
from torch.nn import functional as F
from torchvision.models.detection import _utils, image_list, roi_heads
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import box_iou, roi_align
from torchvision.ops.poolers import LevelMapper

import lightning_plants as lp
from helpers import random_boxes, random_targets
from lightning_plants.core.boxes import decode_deltas, encode_deltas
from lightning_plants.core.losses import divided
from lightning_plants.heads import rpn as rpn_module
from lightning_plants.heads.faster_rcnn import FasterRcnnHead
from lightning_plants.heads.mask_rcnn import mask_targets
from lightning_plants.heads.matching import Objects, match_anchors, sample
from lightning_plants.heads.regions import aligned_crops

STRIDES, SIZE = (4, 8, 16, 32), (64, 96)


def head_and_maps(size=SIZE, **options):
    head = FasterRcnnHead([lp.FeatureSpec(8, stride) for stride in STRIDES], 3, width=16, **options)
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.08)
    maps = [torch.randn(2, 8, size[0] // s, size[1] // s, requires_grad=True) for s in STRIDES]
    return head.eval(), maps


def their_rpn(ours, maps, count=50):
    """torchvision's network around our weights and anchors, run densely, sampling every anchor."""

    def outputs(levels):
        hidden = [ours.conv(level).relu() for level in levels]
        return list(map(ours.scores, hidden)), list(map(ours.deltas, hidden))

    limits = {"training": count, "testing": count}
    anchors = lambda *_: [ours.anchors(maps)] * 2  # noqa: E731
    theirs = RegionProposalNetwork(anchors, outputs, 0.7, 0.3, 10**6, 0.5, limits, limits, 0.7)
    images = image_list.ImageList(torch.zeros(2, 3, *SIZE), [SIZE] * 2)
    return lambda targets: theirs.train(bool(targets))(images, dict(enumerate(maps)), targets)


def listed(targets):
    return [
        {"boxes": boxes[valid]} for boxes, valid in zip(targets.boxes, targets.valid, strict=True)
    ]


def test_box_coding_equals_torchvisions():
    boxes, anchors, coder = random_boxes(50), random_boxes(50), _utils.BoxCoder((10, 10, 5, 5))
    deltas = encode_deltas(boxes, anchors, 10, 5)
    torch.testing.assert_close(deltas, coder.encode_single(boxes, anchors), atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(
        decode_deltas(deltas * 3, anchors, 10, 5),
        coder.decode_single(deltas * 3, anchors),
        atol=1e-2,
        rtol=1e-4,
    )


@pytest.mark.parametrize("seed", range(5))
def test_anchor_matching_equals_a_table_of_overlaps(seed, monkeypatch):
    monkeypatch.setattr("lightning_plants.heads.matching._OVERLAPS_AT_ONCE", 5000)
    torch.manual_seed(seed)
    (head, maps), objects = head_and_maps(), Objects.of(random_targets(2, 12))
    shapes, grids = [head.rpn.shapes * s for s in STRIDES], [level.shape[2:] for level in maps]
    best, owners, is_peak = match_anchors(objects.boxes, shapes, STRIDES, grids)
    anchors = head.rpn.anchors([*maps, maps[-1][..., :0, :0]])
    for image, boxes in enumerate(listed(objects)):
        overlaps = box_iou(boxes["boxes"].double(), anchors.double())
        torch.testing.assert_close(best[image].double(), overlaps.amax(0), atol=1e-5, rtol=0)
        torch.testing.assert_close(
            overlaps.gather(0, owners[image][None])[0], overlaps.amax(0), atol=1e-5, rtol=0
        )
        peaks = overlaps.amax(1, keepdim=True)
        assert (is_peak[image] >= (overlaps == peaks).any(0)).all()
        assert (is_peak[image] <= (overlaps > peaks * 0.9999).any(0)).all()


def test_proposals_equal_torchvisions():
    head, maps = head_and_maps()
    maps = head._rpn_maps(maps)
    boxes, real = head.rpn.propose(maps, SIZE, 50, 50)
    ours = [own[kept] for own, kept in zip(boxes, real, strict=True)]
    torch.testing.assert_close(ours, their_rpn(head.rpn, maps)(None)[0], atol=1e-3, rtol=0)


def test_the_sparse_rpn_loss_has_the_dense_ones_value_and_gradients(monkeypatch):
    monkeypatch.setattr(rpn_module, "_SAMPLED", 10**6)
    (head, maps), targets = head_and_maps(), random_targets(2, 4)
    # Whole pixels and large boxes, so that no object's best anchor hangs on a rounding.
    targets.boxes[:] = torch.tensor(
        [[3, 5, 20, 23], [30, 9, 63, 40], [40, 30, 59, 47], [70, 2, 87, 19]]
    )
    targets.valid[0] = True
    levels, inputs = head._rpn_maps(maps), [*maps, *head.rpn.parameters()]
    ours = list(divided(head.rpn.loss(levels, Objects.of(targets))).values())
    theirs = list(their_rpn(head.rpn, levels)(listed(targets))[1].values())[::-1]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(sum(own), inputs) for own in (ours, theirs)))


def test_sampling_keeps_its_quota_and_is_even():
    kinds = torch.tensor([[1] * 30 + [0] * 60 + [-1] * 10, [1] * 2 + [0] * 5 + [-1] * 93])
    drawn = torch.zeros(100)
    for _ in range(300):
        places, positive, used = sample(kinds == 1, kinds == 0, 20, 0.25, training=True)
        assert positive.sum(1).tolist() == [5, 2] and used.sum(1).tolist() == [20, 7]
        assert torch.equal(kinds.gather(1, places)[used], positive[used].long())
        assert len(places[0].unique()) == 20
        drawn[places[0]] += 1 / 300
    assert (drawn[:30] - 5 / 30).abs().max() < 0.08 and (drawn[30:90] - 15 / 60).abs().max() < 0.1


def test_each_box_is_cropped_from_torchvisions_level():
    (_, maps), boxes, images = (
        head_and_maps((640, 640)),
        random_boxes(200, size=640),
        torch.randint(2, (200,)),
    )
    boxes[:9, 2:] = boxes[:9, :2] + 500
    levels = LevelMapper(2, 5)([boxes]).tolist()
    assert set(levels) == {0, 1, 2, 3}
    expected = [
        roi_align(maps[level][image][None], [box[None]], 7, 1 / STRIDES[level], 2, aligned=True)
        for level, image, box in zip(levels, images, boxes, strict=True)
    ]
    ours = aligned_crops(maps, STRIDES, boxes, images, 7)
    # A place 160 cells in is rounded to 2e-5 of a cell.
    torch.testing.assert_close(ours, torch.cat(expected), atol=2e-4, rtol=0)


def test_the_region_losses_equal_torchvisions():
    (head, maps), targets = head_and_maps(rois=40), random_targets(2, 8)
    objects = Objects.of(targets)
    regions = head._sample(maps, SIZE, objects)
    labels, wanted, outputs = [], [], []
    for image, valid in enumerate(targets.valid):
        boxes, truth = regions.boxes[image][regions.used[image]], targets.boxes[image][valid]
        best, owners = box_iou(truth, boxes).max(0)
        labels.append((targets.labels[image][valid][owners] + 1) * (best >= 0.5))
        wanted.append(_utils.BoxCoder((10, 10, 5, 5)).encode_single(truth[owners], boxes))
        outputs.append(head(maps, boxes, torch.full((len(boxes),), image)))
    logits, deltas = map(torch.cat, zip(*outputs, strict=True))
    by_class, by_box = roi_heads.fastrcnn_loss(logits, deltas.flatten(1), labels, wanted)
    ours = divided(head.region_losses(lp.Features(maps, None, SIZE), regions, objects, targets))
    torch.testing.assert_close(ours, {"box": by_box, "class": by_class})
    assert by_box > 0


def test_mask_targets_are_the_objects_crops():
    instances = torch.zeros(2, 200, 300, dtype=torch.long)
    instances[1, 40:160, 50:250], instances[1, 90:, 200:], instances[0] = 3, 1, 3
    boxes = torch.tensor([[30.0, 20, 270, 180], [100, 50, 220, 170]])
    ours = mask_targets(instances, torch.tensor([1, 1]), torch.tensor([2, 0]), boxes, 28)
    for own, box, number in zip(ours, boxes.int(), (3, 1), strict=True):
        crop = (instances[1, box[1] : box[3], box[0] : box[2]] == number).float()
        assert (own - F.adaptive_avg_pool2d(crop[None], 28)[0]).abs().mean() < 0.015


@torch.no_grad()
def test_no_cap_hides_objects_that_the_network_is_sure_of():
    head, maps = head_and_maps((256, 256), proposals=20, anchor_scales=[1])
    features = lp.Features(tuple(maps), maps[-1].mean((2, 3)), (256, 256))
    assert len(head.predict(features, 0.2)[0]) <= 20 * 3
    head.rpn.scores.bias += 10
    assert len(head.predict(features, 0.2)[0]) > 2000
