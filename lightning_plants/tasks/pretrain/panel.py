"""The panel of original, masked and reconstructed photos, and the report's section with it."""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from lightning_plants.core.samples import evenly
from lightning_plants.core.system.hardware import device_of
from lightning_plants.evaluation.scoring import Evaluation, sample_loader
from lightning_plants.reports.blocks import Block, Gallery, Item
from lightning_plants.reports.pictures import photo
from lightning_plants.reports.subject import Subject
from lightning_plants.tasks.pretrain.metric import reconstruct

_IMAGES, _CELL, _GAP = 6, 192, 4


@torch.no_grad()
def draw_panel(evaluation: Evaluation) -> Image.Image:
    """Three rows, at even steps through a split: the photo, what the encoder saw, and its guess."""
    model, samples = evaluation.model, evenly(evaluation.samples, _IMAGES)
    (batch,) = sample_loader(model, samples, device_of(model), _IMAGES)
    _, hidden, painted = reconstruct(model, batch)
    pasted = (model.pasted(batch.images, hidden, patches) for patches in (painted * 0, painted))
    cells = F.interpolate(torch.cat([batch.images, *pasted]), _CELL, mode="nearest-exact")
    cells = F.pad(model.preprocessing.as_pixels(cells), (0, 0, *[_GAP // 2] * 4), value=255)
    columns = cells.unflatten(0, (3, -1)).unbind(1)
    return Image.fromarray(torch.cat(columns, 2).flatten(0, 1).numpy())


def reconstructions(subject: Subject) -> Iterator[Block]:
    """The panel, and the photos that are hardest to reconstruct."""
    evaluation, split = subject.inspected, subject.split_of(subject.inspected)
    caption = (
        f"{split.capitalize()} images: the original, what the encoder saw, and the reconstruction."
    )
    yield Gallery("reconstructions", caption, [Item({"": draw_panel(evaluation)})])
    samples, losses = evaluation.samples, evaluation.results
    items = [
        Item({f"loss {losses[i]:.3f}": photo(samples[i], 256)}, samples[i].name)
        for i in np.argsort(losses)[::-1][:_IMAGES]
    ]
    yield Gallery("worst", f"The {split} images that are hardest to reconstruct.", items, 6)
