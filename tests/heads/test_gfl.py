"""The batched assigners and losses, against loops over every object and cell."""

import math

import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import box_iou, generalized_box_iou

import lightning_plants as lp
from helpers import narrow_model, random_targets
from lightning_plants.core.losses import divided
from lightning_plants.core.suppression import suppress
from lightning_plants.heads.assignment import assign_aligned, assign_atss, cell_centres
from lightning_plants.heads.gfl import GflHead

STRIDES, GRIDS = (8, 16, 32), [(8, 24), (4, 12), (2, 6)]
CELLS = [
    ((column + 0.5) * stride, (row + 0.5) * stride, stride)
    for stride, (rows, columns) in zip(STRIDES, GRIDS, strict=True)
    for row in range(rows)
    for column in range(columns)
]


def scene(seed):
    torch.manual_seed(seed)
    targets = random_targets(2, 8)
    targets.boxes[:, :4] *= torch.tensor([3, 1, 3, 1])
    targets.boxes[:, 7, 2:] = targets.boxes[:, 7, :2] + 1
    return targets


def by_distance(box, stride):
    middle = (box[:2] + box[2:]).div(2).tolist()
    own = [place for place, cell in enumerate(CELLS) if cell[2] == stride]
    return sorted(own, key=lambda place: math.dist(CELLS[place][:2], middle))


def inside(box, places):
    x1, y1, x2, y2 = box.tolist()
    own = [p for p in places if x1 < CELLS[p][0] < x2 and y1 < CELLS[p][1] < y2]
    return own or by_distance(box, 8)[:1]


def objects(targets, image):
    return [
        (slot, targets.boxes[image, slot]) for slot in targets.valid[image].nonzero()[:, 0].tolist()
    ]


def winners(claims):
    """From (overlap, place, slot, due): each cell's slot and due score."""
    slots, scores = torch.full((len(CELLS),), -1), torch.zeros(len(CELLS))
    for _, place, slot, due in sorted(claims, key=lambda claim: (int(claim[0] * 2**20), claim[2])):
        slots[place], scores[place] = slot, due
    return slots, scores


def slow_atss(targets, image):
    claims = []
    for slot, box in objects(targets, image):
        places = [place for stride in STRIDES for place in by_distance(box, stride)[:9]]
        anchors = [
            [x - 4 * s, y - 4 * s, x + 4 * s, y + 4 * s] for x, y, s in (CELLS[p] for p in places)
        ]
        overlaps = box_iou(box[None], torch.tensor(anchors))[0]
        of = dict(zip(places, overlaps.tolist(), strict=True))
        allowed = inside(box, places)
        needed = min((overlaps.mean() + overlaps.std()).item(), max(of[p] for p in allowed))
        claims += [(of[p], p, slot, 1) for p in allowed if of[p] >= needed * (1 - 1e-4)]
    return winners(claims)[0]


def slow_aligned(targets, image, boxes, logits):
    claims = []
    for slot, box in objects(targets, image):
        places, start = [], 0
        for stride, (rows, columns) in zip(STRIDES, GRIDS, strict=True):
            x, y = ((box[:2] + box[2:]) / 2 // stride).tolist()
            across = sorted(range(columns), key=lambda c: abs(c - x))[: 5 if rows > 2 else 9]
            down = sorted(range(rows), key=lambda r: abs(r - y))[:5]
            places += [start + row * columns + column for row in down for column in across]
            start += rows * columns
        overlaps, scores = box_iou(box[None], boxes[image])[0].double(), logits[image].sigmoid()
        fit = scores[:, targets.labels[image, slot]] ** 0.5 * overlaps**6
        best = sorted(inside(box, places), key=lambda place: -fit[place])[:10]
        best = [place for place in best if overlaps[place] > 0]
        claims += [
            (overlaps[p], p, slot, fit[p] / fit[best[0]] * overlaps[best].max()) for p in best
        ]
    return winners(claims)


def head_and_features(**options):
    head = GflHead([lp.FeatureSpec(8, stride) for stride in STRIDES], 3, depth=1, **options)
    for conv in (head.classes, head.sides):
        torch.nn.init.normal_(conv.weight, std=0.2)
    maps = tuple(torch.randn(2, 8, *grid) for grid in GRIDS)
    return head, lp.Features(maps, None, (64, 192))


@pytest.mark.parametrize("seed", range(10))
def test_atss_equals_a_loop(seed):
    targets, cells = scene(seed), cell_centres(STRIDES, GRIDS, "cpu")
    assert cells.tolist() == list(map(list, CELLS))
    expected = torch.stack([slow_atss(targets, image) for image in range(2)])
    assert torch.equal(assign_atss(targets, cells, STRIDES, GRIDS), expected)


@pytest.mark.parametrize("seed", range(10))
@torch.no_grad()
def test_task_alignment_equals_a_loop(seed):
    targets, (head, features) = scene(seed), head_and_features()
    cells, boxes, _, logits = head(features)
    slots, due = assign_aligned(targets, cells, STRIDES, GRIDS, boxes, logits)
    for image in range(2):
        expected = slow_aligned(targets, image, boxes, logits)
        torch.testing.assert_close((slots[image], due[image]), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("assigner", ["atss", "aligned"])
@torch.no_grad()
def test_the_losses_equal_their_equations(assigner):
    targets, (head, features) = scene(0), head_and_features(assigner=assigner)
    _, boxes, log_shares, logits = head(features)
    due, box_loss, side_loss, count = torch.zeros_like(logits), 0, 0, 0
    for image in range(2):
        slots, weights = slow_aligned(targets, image, boxes, logits)
        if assigner == "atss":
            slots, weights = slow_atss(targets, image), torch.ones(len(CELLS))
        for place in (slots >= 0).nonzero()[:, 0].tolist():
            (x, y, stride), weight = CELLS[place], weights[place]
            truth, found = targets.boxes[image, slots[place]], boxes[image, place]
            reach = (log_shares[image, place].exp() @ torch.arange(17.0)) * stride
            torch.testing.assert_close(
                found, torch.tensor([x, y, x, y]) + reach * torch.tensor([-1, -1, 1, 1])
            )
            quality = box_iou(truth[None], found[None]) if assigner == "atss" else weight
            due[image, place, targets.labels[image, slots[place]]] = quality
            box_loss += weight * (1 - generalized_box_iou(truth[None], found[None])[0, 0])
            for side, far in enumerate([x - truth[0], y - truth[1], truth[2] - x, truth[3] - y]):
                far = min(max(far.item() / stride, 0), 15.99)
                left, shares = int(far), log_shares[image, place, side]
                side_loss -= (
                    weight * ((left + 1 - far) * shares[left] + (far - left) * shares[left + 1]) / 4
                )
            count += weight
    focal = (due - logits.sigmoid()) ** 2 * F.binary_cross_entropy(
        logits.sigmoid(), due, reduction="none"
    )
    expected = {"box": 2 * box_loss, "distribution": 0.25 * side_loss, "class": focal.sum()}
    expected = {name: value / count for name, value in expected.items()}
    torch.testing.assert_close(
        divided(head.loss(features, targets)), expected, atol=1e-4, rtol=1e-4
    )


def test_with_mirrors_a_mirrored_image_gives_the_mirrored_boxes():
    torch.manual_seed(0)
    model = narrow_model("mc_resnet", "gfl", mirrors=True).eval()
    torch.nn.init.normal_(model.head.classes.weight)
    torch.nn.init.normal_(model.head.sides.weight, std=0.1)
    images = torch.randn(1, 3, 64, 96)
    with torch.no_grad():
        (own,), (other,) = model.predict(images), model.predict(images.flip(3))
    x1, y1, x2, y2 = other.boxes[:5].T
    torch.testing.assert_close(own.scores[:5], other.scores[:5])
    torch.testing.assert_close(
        own.boxes[:5], torch.stack([96 - x2, y1, 96 - x1, y2], 1), atol=1e-2, rtol=0
    )


def test_voting_equals_a_loop():
    corners, scores = torch.rand(2, 40, 2) * 12, torch.rand(2, 40)
    boxes = torch.cat([corners, corners + 15 + torch.rand(2, 40, 2) * 5], -1)
    found = suppress(boxes, scores, torch.zeros(2, 40).long(), 0.1, 0.5, voting_iou=0.6)
    plain = suppress(boxes, scores, torch.zeros(2, 40).long(), 0.1, 0.5)
    for image, box, mean in zip(plain["images"], plain["boxes"], found["boxes"], strict=True):
        weights = scores[image] ** 2 * (box_iou(box[None], boxes[image])[0] > 0.6)
        torch.testing.assert_close(mean, (boxes[image] * weights[:, None]).sum(0) / weights.sum())
    assert not torch.allclose(found["boxes"], plain["boxes"])
