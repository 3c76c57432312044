"""What each task's part of the report shows. Each goes to the template of the task's name."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.images import Size, load_image
from lightning_plants.core.masks import mask_patch
from lightning_plants.core.samples import IGNORE, Sample
from lightning_plants.core.structures import Detections
from lightning_plants.datamodules.shapes import instance_map, semantic_map
from lightning_plants.inference.drawing import tinted
from lightning_plants.inference.predictor import Predictor
from lightning_plants.reports.pictures import image_url, photo

Scorers = Mapping[str, Any]  # by split

_MATRIX_CLASSES = 40  # more do not fit a page


def _evenly(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(most, count)).round().astype(int).tolist()


def _detections(scorers: Scorers) -> dict[str, Any]:
    scorer = scorers["val"]
    threshold = scorer.model.threshold

    def example(sample: Sample, found: Detections) -> dict[str, Any]:
        found = found[found.scores >= threshold]
        truth = sample.boxes.tolist(), sample.labels.tolist(), [None] * len(sample.labels)
        predicted = found.boxes.tolist(), found.labels.tolist(), found.scores.tolist()
        picture = photo(sample, 640)
        pictures = [picture, picture]
        if found.masks is not None:
            owners = (
                instance_map(sample, picture.size),
                _found_map(found, sample.size, picture.size),
            )
            pictures = [tinted(picture, own) for own in owners]
        return {
            "name": sample.name,
            "size": sample.size,
            "pictures": list(map(image_url, pictures)),
            "sides": {
                "Truth": list(zip(*truth, strict=True)),
                "Predicted": list(zip(*predicted, strict=True)),
            },
        }

    shown = _evenly(len(scorer.samples), 8)
    return {
        "threshold": threshold,
        "examples": [example(scorer.samples[i], scorer.results[i]) for i in shown],
    }


def _found_map(found: Detections, size: Size, shown: Size) -> np.ndarray:
    """(H, W) of a picture of size `shown`: 0, or the number of the best object there."""
    assert found.masks is not None
    owners, boxes = (
        np.zeros(shown[::-1], int),
        found.boxes.numpy() * np.tile(np.divide(shown, size), 2),
    )
    for index in reversed(range(len(found))):
        patch, left, top = mask_patch(found.masks[index].numpy(), boxes[index])
        owners[top : top + patch.shape[0], left : left + patch.shape[1]][patch] = index + 1
    return owners


def _pixels(scorers: Scorers) -> dict[str, Any]:
    scorer, examples = scorers["val"], []
    predictor = Predictor(scorer.model, next(scorer.model.parameters()).device)
    for sample in (scorer.samples[i] for i in _evenly(len(scorer.samples), 8)):
        picture = photo(sample, 640)
        (found,) = predictor.predict(
            load_image(sample.source(), scorer.model.preprocessing.fitted)[0]
        )
        predicted = np.asarray(
            Image.fromarray(found.mask).resize(picture.size, Image.Resampling.NEAREST)
        )
        truth = semantic_map(sample, picture.size)
        sides = {"Truth": truth * (truth != IGNORE), "Predicted": predicted}
        examples.append((sample.name, {k: image_url(tinted(picture, v)) for k, v in sides.items()}))
    return {"examples": examples}


def _classes(scorers: Scorers) -> dict[str, Any]:
    split = "test" if "test" in scorers else "val"
    scorer = scorers[split]
    pairs = list(zip(scorer.samples, scorer.results, strict=True))
    wrong = [pair for pair in pairs if pair[0].label != pair[1].labels[0]]
    right = [pair for pair in pairs if pair[0].label == pair[1].labels[0]]
    wrong.sort(key=lambda pair: -pair[1].scores[0])
    shown = wrong[:12]
    shown += [right[i] for i in _evenly(len(right), 18 - len(shown))]
    fits = len(scorer.model.class_names) <= _MATRIX_CLASSES
    return {
        "split": split,
        "matrix": scorer.confusion().tolist() if fits else None,
        "confused": Counter((s.label, r.labels[0]) for s, r in wrong).most_common(20),
        "examples": [(sample, ranking, image_url(photo(sample, 256))) for sample, ranking in shown],
    }


def _reconstructions(scorers: Scorers) -> dict[str, Any]:
    return {"panel": image_url(scorers["val"].panel, "png")}


EXAMPLES: dict[str, Callable[[Scorers], dict[str, Any]]] = {
    "detect": _detections,
    "segment": _detections,
    "semantic": _pixels,
    "classify": _classes,
    "pretrain": _reconstructions,
}
