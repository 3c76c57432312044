from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch.nn import functional as F

from helpers import random_boxes
from lightning_plants.core.ops.masks import mask_patch
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Sample
from lightning_plants.core.structures import Detections
from lightning_plants.datamodules.shapes import decode_runs, ellipse, encode_runs, patch_runs
from lightning_plants.evaluation.detection import score_detections
from lightning_plants.evaluation.scores import OF_PIXELS, score_counts
from lightning_plants.tasks.semantic.metric import count_pixels, pixel_confusion

AXIS = torch.linspace(-1, 1, 28)
DISC = (AXIS[:, None].square() + AXIS.square() < 1).float()


def pasted(mask, box, size):
    """The slow way: every pixel of the image looks up its place in the mask."""
    x, y = (
        (torch.arange(n) + 0.5 - box[i]) / (box[i + 2] - box[i]) * 2 - 1 for i, n in enumerate(size)
    )
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)
    values = F.grid_sample(mask[None, None], grid[None], padding_mode="border", align_corners=False)
    return ((values[0, 0] >= 0.5) & (grid.abs().amax(-1) <= 1)).numpy()


@pytest.mark.parametrize("seed", range(20))
def test_a_patchs_runs_are_those_of_the_whole_image(seed):
    torch.manual_seed(seed)
    mask, box = torch.rand(5, 5) + 0.1 * (seed % 7), random_boxes(1, size=20)[0]
    if seed % 2:
        box[1::2] = torch.tensor([0, 20])  # runs then go on from one column into the next
    runs = patch_runs(*mask_patch(mask.numpy(), box.numpy()), (20, 20))
    assert runs == encode_runs(pasted(mask, box, (20, 20)))
    assert decode_runs(runs).shape == (20, 20)


def test_a_mask_stays_in_place_when_its_box_is_cut_to_the_photo():
    box = torch.tensor([[10.0, 20, 50, 60]])  # on the canvas, whose photo ends at y = 40
    found = Preprocessing(64).restore(
        Detections(box, torch.ones(1), torch.zeros(1), DISC[None]), (320, 200)
    )
    assert found.boxes.tolist() == [[50, 100, 250, 200]]
    ours, whole = (
        pasted(found.masks[0], found.boxes[0], (320, 200)),
        pasted(DISC, box[0] * 5, (320, 200)),
    )
    assert (ours & whole).sum() / (ours | whole).sum() > 0.98


def test_mask_ap_equals_pycocotools():
    coco, cocoeval, rle = (
        pytest.importorskip(f"pycocotools.{n}") for n in ("coco", "cocoeval", "mask")
    )
    samples, found, truth, results = [], [], [], []
    for image in range(6):
        boxes, labels = random_boxes(image, size=120), torch.randint(2, (image,))
        shapes = [[ellipse((b[:2] + b[2:]) / 2, (b[2:] - b[:2]) / 2)] for b in boxes.numpy()]
        if image % 2:
            shapes = [encode_runs(pasted(DISC, box, (150, 120))) for box in boxes]
        samples.append(Sample(Path(), "", (150, 120), boxes.numpy(), labels.numpy(), shapes))
        for shape, label in zip(shapes, labels.tolist(), strict=True):
            outline = shape if image % 2 else [shape[0].ravel().tolist()]
            truth.append({"image_id": image, "category_id": label, "segmentation": outline})
        near = (boxes.repeat(2, 1) + torch.rand(2 * image, 1) * 4).clamp(max=120)
        masks = DISC * torch.rand(2 * image, 28, 28).add(0.45)
        found.append(Detections(near, torch.rand(2 * image), labels.repeat(2), masks))
        for box, score, label, mask in zip(
            near, found[-1].scores, found[-1].labels, masks, strict=True
        ):
            runs = rle.encode(np.asfortranarray(pasted(mask, box, (150, 120))))
            results.append(
                {
                    "image_id": image,
                    "category_id": int(label),
                    "score": float(score),
                    "segmentation": runs,
                }
            )
    oracle = coco.COCO()
    oracle.dataset = {
        "info": {},
        "images": [{"id": image, "width": 150, "height": 120} for image in range(6)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [
            {"id": i, "iscrowd": 0, "area": 1, **one} for i, one in enumerate(truth, 1)
        ],
    }
    oracle.createIndex()
    evaluator = cocoeval.COCOeval(oracle, oracle.loadRes(results), "segm")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    ours = score_detections(samples, found, "ab", by_mask=True).overall
    assert (
        list(ours.values()) == pytest.approx(evaluator.stats[:3], abs=1e-6)
        and 0.1 < ours["map"] < 0.9
    )
    nothing = [one[:0] for one in found]
    assert score_detections(samples, nothing, "ab", by_mask=True).overall["map"] == 0


def test_iou_and_dice_equal_scikit_learns():
    truth = torch.tensor([0, 0, 1, 2, 255], dtype=torch.uint8)[torch.randint(5, (3, 20, 30))]
    predicted = torch.where(torch.rand(3, 20, 30) < 0.6, truth % 255, torch.randint(4, (3, 20, 30)))
    counts = sum(
        count_pixels(pixel_confusion(*pair, 5), 5) for pair in zip(truth, predicted, strict=True)
    )
    scores, known = (
        score_counts(counts, OF_PIXELS, "abcde"),
        (truth[truth != 255], predicted[truth != 255]),
    )
    assert list(scores.per_class) == list("abcd")  # d is only predicted, and e nowhere
    assert scores.overall == pytest.approx(
        {
            "miou": metrics.jaccard_score(*known, average="macro"),
            "dice": metrics.f1_score(*known, average="macro"),
            "foreground_dice": metrics.f1_score(*known, labels=[1, 2, 3], average="macro"),
        }
    )
