from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import random_boxes
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.evaluation.coco import evaluated
from lightning_plants.evaluation.counting import Counts, fit_threshold
from lightning_plants.evaluation.detection import Curves, score_detections
from lightning_plants.evaluation.matches import Matches
from lightning_plants.evaluation.mistakes import match_objects
from lightning_plants.evaluation.stats import PerImageStats

NAMES = ["a", "b", "c", "never seen"]


def sample(boxes, labels):
    return Sample(Path(), "", (2000, 2000), boxes.numpy(), labels.numpy())


def fitted(samples, found):
    curves = Curves.of(evaluated(samples, found, NAMES))
    return fit_threshold(curves.labels, curves.scores, samples, found)


def by_pycocotools(samples, found):
    coco = pytest.importorskip("pycocotools.coco")
    cocoeval = pytest.importorskip("pycocotools.cocoeval")

    def record(image, box, label, **more):
        x1, y1, x2, y2 = map(float, box)
        box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        return {"image_id": image, "category_id": int(label), "iscrowd": 0, **box, **more}

    objects = [
        record(i, *row)
        for i, s in enumerate(samples)
        for row in zip(s.boxes, s.labels, strict=True)
    ]
    truth = coco.COCO()
    truth.dataset = {
        "images": [{"id": i} for i in range(len(samples))],
        "categories": [{"id": i} for i in range(len(NAMES))],
        "annotations": [{**row, "id": i} for i, row in enumerate(objects, 1)],
    }
    truth.createIndex()
    results = [
        record(i, box, label, score=float(score))
        for i, one in enumerate(found)
        for box, label, score in zip(one.boxes, one.labels, one.scores, strict=True)
    ]
    evaluator = cocoeval.COCOeval(truth, truth.loadRes(results), "bbox")
    evaluator.params.maxDets, evaluator.params.areaRng = [10**6], [[0, 1e10]]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][:, :, :3, 0, 0]


@pytest.mark.parametrize("counts", [(5, 0, 12, 30), (400, 3)])
def test_ap_equals_pycocotools(counts):
    samples, found = [], []
    for count in counts:
        boxes, labels = random_boxes(count, size=2000), torch.randint(3, (count,))
        samples.append(sample(boxes, labels))
        sizes = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
        near = boxes + (torch.rand(count, 4) - 0.5) * sizes * 0.4
        guesses = torch.cat([near, random_boxes(20, size=2000)])
        guessed = torch.cat([labels, torch.randint(4, (20,))])
        found.append(Detections(guesses, torch.rand(count + 20), guessed))
    scores, precision = score_detections(samples, found, NAMES), by_pycocotools(samples, found)

    def means(part):
        return pytest.approx({"map": part.mean(), "map50": part[0].mean(), "map75": part[5].mean()})

    assert 0.05 < scores.overall["map"] < 0.9
    assert scores.overall == means(precision)
    assert scores.per_class == {name: means(precision[..., i]) for i, name in enumerate("abc")}


def test_400_perfect_boxes_score_one_and_none_score_zero():
    boxes, labels = random_boxes(400, size=2000), torch.zeros(400).long()
    truth, found = [sample(boxes, labels)], Detections(boxes, torch.rand(400), labels)
    assert score_detections(truth, [found], NAMES).overall["map"] == pytest.approx(1)
    assert score_detections(truth, [found[:0]], NAMES).overall["map"] == 0
    assert fitted(truth, [found[:0]]) is None


def test_the_threshold_parts_true_from_false_finds():
    boxes, labels = random_boxes(40, size=2000), torch.zeros(40).long()
    scores = torch.from_numpy(np.r_[np.linspace(0.9, 0.605, 20), np.linspace(0.4, 0.1, 20)])
    found = Detections(boxes, scores, labels)
    truth = [sample(boxes[:20], labels[:20])]
    assert 0.4 < fitted(truth, [found]) <= 0.605
    errors = [Counts.of(truth, [found], 4, at).errors(NAMES).overall for at in (0.5, 0.05, 0.95)]
    assert [own["count_mae"] for own in errors] == [0, 20, 20]


def test_leaving_out_images_equals_scoring_without_them(tmp_path):
    samples, found = [], []
    for place, count in enumerate((30, 0, 50, 40, 25, 60)):
        boxes, labels = random_boxes(count, size=2000), torch.randint(3, (count,))
        samples.append(replace(sample(boxes, labels), name=str(place)))
        near = boxes + (torch.rand(count, 4) - 0.5) * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2) / 3
        guessed = torch.cat([labels, torch.randint(4, (20,))])
        guesses = torch.cat([near, random_boxes(20, size=2000)])
        found.append(Detections(guesses, torch.rand(count + 20), guessed))
    samples[2].crowds = np.array([[0, 0, 1500, 1500, 1]], np.float32)
    matches = Matches.of(samples, found, NAMES)
    parts = {"tallies": matches.tallies(samples, 0.5), "ranked": {"": matches.ranked()}}
    PerImageStats.of(samples, NAMES, values={}, **parts).save(tmp_path / "evidence")

    values = PerImageStats.load(tmp_path / "evidence").replicates(np.array([0, 1, 1, 2, 3, -1]), 4)
    assert {name: own[0] for name, own in values.items()} == pytest.approx(
        score_detections(samples[:5], found[:5], NAMES).overall, abs=1e-6
    )
    without_first = score_detections(samples[1:5], found[1:5], NAMES).overall["map"]
    assert values["map"][1] == pytest.approx(without_first, abs=0.003)


def test_errors_by_kind():
    boxes = torch.tensor([[0.0, 0, 10, 10]]) + torch.arange(0, 400, 100.0)[:, None]
    truth = sample(boxes, torch.zeros(4).long())
    guesses = torch.stack([boxes[0], boxes[0], boxes[1], boxes[2] + 4, boxes[3] + 50])
    found = Detections(guesses, torch.linspace(0.9, 0.5, 5), torch.tensor([0, 0, 1, 0, 0]))
    matches = Matches.of([truth], [found], NAMES)
    assert match_objects(truth, found, matches.gt_indices, matches.ignored > 0) == [
        ("right", 0, 0),
        ("false", -1, 1),
        ("wrong class", 1, 2),
        ("loose box", 2, 3),
        ("false", -1, 4),
        ("missed", 3, -1),
    ]
