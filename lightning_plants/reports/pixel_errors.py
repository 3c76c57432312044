"""A segmenter's confusions and worst images; a masked autoencoder's reconstructions."""

from collections.abc import Iterator

import numpy as np

from lightning_plants.evaluation.scores import class_ratios, mean_of_known
from lightning_plants.inference.drawing import tinted
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Gallery, Item, Table, Text
from lightning_plants.reports.pictures import class_legend, photo, predicted, with_truth
from lightning_plants.reports.subject import Subject

_WORST = 6
_NOTABLE = 0.02  # of an image's pixels


def errors(subject: Subject) -> Iterator[Block]:
    names, pairs = subject.model.class_names, dict(np.ndenumerate(subject.scored.confusion))
    about = f"of the {subject.split_of(subject.scored)} images"
    yield from plots.confusion({k: int(n) for k, n in pairs.items()}, names, "pixels", about)

    scorer, split = subject.inspected, subject.split_of(subject.inspected)
    counts, items = np.stack(scorer.results, 1), []
    scores = mean_of_known(class_ratios(counts, "miou"))
    for place in scores.argsort()[:_WORST].tolist():
        plain = photo(sample := scorer.samples[place])
        pictures = {
            "truth": with_truth(sample, plain, "semantic"),
            "predicted": tinted(plain, predicted(subject.model, sample).mask),
        }
        items.append(Item(pictures, f"{sample.name}: mIoU {scores[place]:.3f}"))
    yield Gallery(
        "worst", f"The {split} images with the lowest mIoU.", items, 2, class_legend(names[1:])
    )

    true, said = counts[1:] / counts[1].sum(1, keepdims=True).clip(min=1)
    suspects = np.argwhere((np.minimum(true, said) == 0) & (np.maximum(true, said) > _NOTABLE))
    rows = [(scorer.samples[i].name, names[k], true[i, k], said[i, k]) for i, k in suspects]
    caption = (
        "Labels that may be wrong: a class that only the mask, or only the model, has in an image."
    )
    yield Table(
        "suspect_labels", caption, ("image", "class", "true share", "predicted share"), rows
    )
    if not rows:
        yield Text(f"No {split} mask looks wrong: each has the classes that the model finds in it.")


def reconstructions(subject: Subject) -> Iterator[Block]:
    scorer, split = subject.inspected, subject.split_of(subject.inspected)
    caption = (
        f"{split.capitalize()} images: the original, what the encoder saw, and the reconstruction."
    )
    yield Gallery("reconstructions", caption, [Item({"": scorer.panel})])
    items = [
        Item(
            {f"loss {scorer.results[i]:.3f}": photo(scorer.samples[i], 256)}, scorer.samples[i].name
        )
        for i in np.argsort(scorer.results)[::-1][:_WORST]
    ]
    yield Gallery("worst", f"The {split} images that are hardest to reconstruct.", items, 6)
