"""A segmenter's confusions and worst images."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lightning_plants.evaluation.scores import class_ratios, mean_of_known
from lightning_plants.inference.drawing import tinted
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Gallery, Item, Table, Text
from lightning_plants.reports.pictures import class_legend, photo, predicted, with_truth
from lightning_plants.reports.subject import Subject
from lightning_plants.tasks.semantic.metric import count_pixels

_WORST = 6
_NOTABLE = 0.02  # of an image's pixels


def errors(subject: Subject) -> Iterator[Block]:
    names, pairs = subject.model.class_names, Counter[tuple[int, int]]()
    for gt_label, pred_label, pixels in np.concatenate(subject.scored.results).tolist():
        pairs[gt_label, pred_label] += pixels
    about = f"of the {subject.split_of(subject.scored)} images"
    yield from plots.confusion(pairs, names, "pixels", about)

    evaluation, split = subject.inspected, subject.split_of(subject.inspected)
    counts = np.stack([count_pixels(result, len(names)) for result in evaluation.results], 1)
    items = []
    scores = mean_of_known(class_ratios(counts, "miou"))
    for place in scores.argsort()[:_WORST].tolist():
        plain = photo(sample := evaluation.samples[place])
        pictures = {
            "truth": with_truth(sample, plain, subject.task.labels),
            "predicted": tinted(plain, predicted(subject.model, sample).mask),
        }
        items.append(Item(pictures, f"{sample.name}: mIoU {scores[place]:.3f}"))
    yield Gallery(
        "worst", f"The {split} images with the lowest mIoU.", items, 2, class_legend(names[1:])
    )

    gt_shares, pred_shares = counts[1:] / counts[1].sum(1, keepdims=True).clip(min=1)
    suspects = np.argwhere(
        (np.minimum(gt_shares, pred_shares) == 0) & (np.maximum(gt_shares, pred_shares) > _NOTABLE)
    )
    rows = [
        (evaluation.samples[i].name, names[k], gt_shares[i, k], pred_shares[i, k])
        for i, k in suspects
    ]
    caption = (
        "Labels that may be wrong: a class that only the mask, or only the model, has in an image."
    )
    yield Table(
        "suspect_labels", caption, ("image", "class", "true share", "predicted share"), rows
    )
    if not rows:
        yield Text(f"No {split} mask looks wrong: each has the classes that the model finds in it.")
