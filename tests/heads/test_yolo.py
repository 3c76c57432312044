import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import complete_box_iou_loss

from helpers import random_targets, small_model
from lightning_plants.core.losses import divided
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Targets
from lightning_plants.datamodules.loading.loader import pad_targets
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.evaluation.detection import score_detections
from lightning_plants.heads.anchors import assign, kmeans_anchors

STRIDES, GRIDS = (8, 16, 32), ((8, 12), (4, 6), (2, 3))


def assign_by_loop(targets, anchors):
    """{(image, level, row, column, anchor): slot}."""
    claims = {}
    for image, slot in targets.valid.nonzero().tolist():
        x1, y1, x2, y2 = box = targets.boxes[image, slot]
        size = box[2:] - box[:2]
        misfit = torch.maximum(size / anchors, 1 / (size / anchors)).amax(-1)
        for level in (1, 2):
            if size.prod().sqrt() < 2 * STRIDES[level]:
                misfit[level] = math.inf
        for level, anchor in itertools.product(range(3), range(3)):
            if misfit[level, anchor] >= 4 and misfit[level, anchor] > misfit.min():
                continue
            x, y = (x1 + x2) / 2 / STRIDES[level], (y1 + y2) / 2 / STRIDES[level]
            row, column = int(y), int(x)
            beside = row, column + (1 if x % 1 >= 0.5 else -1)
            over = row + (1 if y % 1 >= 0.5 else -1), column
            for r, c in ((row, column), beside, over):
                if 0 <= r < GRIDS[level][0] and 0 <= c < GRIDS[level][1]:
                    claim = (r, c) == (row, column), int(1023 / misfit[level, anchor]), slot
                    claims.setdefault((image, level, r, c, anchor), []).append(claim)
    return {place: max(rivals)[2] for place, rivals in claims.items()}


def places(level):
    return itertools.product(range(GRIDS[level][0]), range(GRIDS[level][1]), range(3))


@pytest.mark.parametrize("seed", range(10))
def test_assignment_equals_a_loop(seed):
    torch.manual_seed(seed)
    targets, anchors = random_targets(3, 16), torch.rand(3, 3, 2) * 60 + 2
    owner = assign_by_loop(targets, anchors)
    expected = [
        [owner.get((image, level, *place), -1) for level in range(3) for place in places(level)]
        for image in range(3)
    ]
    assert assign(targets, anchors, STRIDES, GRIDS).tolist() == expected


def test_losses_equal_a_loop():
    model, targets = small_model(), random_targets(2, 8)
    head, features = model.head, model.encoder(torch.randn(2, 3, 64, 96))
    owner = assign_by_loop(targets, head.anchors)
    box, classes, objectness = [], [], []
    for level, stride in enumerate(STRIDES):
        raw = head.convs[level](features.maps[level])
        for image, (row, column, anchor) in itertools.product(range(2), places(level)):
            own, wanted = raw[image, anchor * 8 : anchor * 8 + 8, row, column], torch.tensor(0.0)
            if (slot := owner.get((image, level, row, column, anchor))) is not None:
                xy = (2 * own[:2].sigmoid() - 0.5 + torch.tensor([column, row])) * stride
                wh = (2 * own[2:4].sigmoid()) ** 2 * head.anchors[level, anchor]
                predicted = torch.cat([xy - wh / 2, xy + wh / 2])
                box.append(complete_box_iou_loss(predicted, targets.boxes[image, slot]))
                one_hot = F.one_hot(targets.labels[image, slot], 3).float()
                classes.append(F.binary_cross_entropy(own[5:].sigmoid(), one_hot, reduction="sum"))
                wanted = (1 - box[-1].detach()).clamp(min=0)
            objectness.append(F.binary_cross_entropy(own[4].sigmoid(), wanted))
    expected = {
        "box": 3 * torch.stack(box).mean(),
        "objectness": sum(objectness) / len(box),
        "class": 0.5 * torch.stack(classes).mean(),
    }
    torch.testing.assert_close(divided(head.loss(features, targets)), expected)


def test_padding_changes_no_loss():
    model, images, targets = small_model().eval(), torch.randn(2, 3, 64, 64), random_targets(2, 8)
    junk = random_targets(2, 24)._replace(valid=torch.zeros(2, 24, dtype=torch.bool))
    padded = Targets(*(torch.cat(pair, 1) for pair in zip(targets[:3], junk[:3], strict=True)))
    torch.testing.assert_close(model.loss(images, padded), model.loss(images, targets))


@pytest.mark.parametrize("autocast", [False, True])
def test_a_batch_without_objects_trains_objectness_alone(autocast):
    model = small_model()
    empty = Targets(torch.zeros(2, 8, 4), torch.zeros(2, 8).long(), torch.zeros(2, 8).bool())
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        losses = model.loss(torch.randn(2, 3, 64, 64), empty)
    assert losses["box"] == losses["class"] == 0 < losses["objectness"]
    assert all(loss.dtype == torch.float32 for loss in losses.values())
    sum(losses.values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_an_object_that_fits_no_anchor_still_gets_the_closest():
    box = torch.tensor([[[10.0, 10, 11, 11]]])
    targets = Targets(box, torch.zeros(1, 1).long(), torch.ones(1, 1).bool())
    assert (assign(targets, small_model().head.anchors, STRIDES, GRIDS) == 0).sum() == 3


def test_kmeans_finds_the_shapes_and_copes_with_one_box():
    shapes = np.array([[10, 10], [60, 15], [80, 200]])
    assert kmeans_anchors(shapes.repeat(50, 0), 3).numpy() == pytest.approx(shapes, rel=0.03)
    assert len(kmeans_anchors(np.array([[20.0, 20.0]]), 9).unique(dim=0)) == 9


def test_the_head_memorises_a_few_scenes(tmp_path):
    scenes, preprocessing = [draw_scene(seed, 64) for seed in range(6)], Preprocessing(64)
    samples = [Sample(tmp_path, "", (64, 64), scene.boxes, scene.labels) for scene in scenes]
    pixels = torch.from_numpy(np.stack([scene.image for scene in scenes])).permute(0, 3, 1, 2)
    images = preprocessing.normalise(pixels)
    targets = Targets(
        *map(
            torch.from_numpy,
            pad_targets([(s.boxes * preprocessing.scale(s.size), s.labels) for s in samples]),
        )
    )
    model = small_model()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(250):
        optimizer.param_groups[0]["lr"] = 0.005 * (1 + math.cos(math.pi * step / 250))
        optimizer.zero_grad()
        sum(model.loss(images, targets).values()).backward()
        optimizer.step()
    with torch.no_grad():
        scores = score_detections(samples, model.eval().predict(images), model.class_names)
    assert scores.overall["map50"] > 0.95 and scores.overall["map"] > 0.7
