"""The panels of `lightning explain`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lightning_plants.core.tiles import tiles_of
from lightning_plants.inference import activations
from lightning_plants.inference.drawing import heat_colours, heat_over, picture_of
from lightning_plants.inference.frames import Frame
from lightning_plants.models.autoencoder import Autoencoder
from lightning_plants.reports.blocks import Block, Gallery, Item

_SIDE, _CELL, _CHANNELS, _HEADS = 800, 256, 5, 6


def _scaled(values: Tensor) -> np.ndarray:
    low, high = values.aminmax()
    return ((values - low) / (high - low + 1e-12)).cpu().numpy()


def explanation(predictor: Any, frame: Frame, stem: str, label: int | None) -> Iterator[Block]:
    """Every panel that the model's parts allow. `stem` starts their files' names."""
    model, preprocessing = predictor.model, predictor.model.preprocessing
    image, size = frame.load(preprocessing.needed)
    tiles = tiles_of(size, preprocessing.tile)
    images = activations.model_input(
        model, preprocessing.letterbox(image, size, tile := tiles[len(tiles) // 2])
    )
    shares = np.minimum(np.divide(preprocessing.fitted(tile.size), preprocessing.image_size), 1)

    def cell(picture: Image.Image) -> Image.Image:
        """Crop the letterbox's padding off, and resize to a gallery's cell."""
        box: Any = (0, 0, *(shares * picture.size))
        return picture.resize(
            tuple((shares * _CELL).round().astype(int).clip(1)), Image.Resampling.NEAREST, box
        )

    def plain(pixels: Tensor) -> Image.Image:
        return Image.fromarray(preprocessing.as_pixels(pixels)[0].numpy())

    def coloured(values: Tensor) -> Image.Image:
        return cell(heat_colours(_scaled(values)))

    model_view = plain(images)
    if isinstance(model, Autoencoder):
        patches = (preprocessing.image_size // model.head.patch_size) ** 2
        noise = torch.rand(1, patches, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            _, hidden, painted = model.reconstruct(images, noise.to(images.device))
        masked, whole = (
            cell(plain(model.pasted(images, hidden, x))) for x in (0 * painted, painted)
        )
        item = Item({"original": cell(model_view), "masked": masked, "reconstructed": whole})
        yield Gallery(f"{stem}_reconstruction", "The masked autoencoder's reconstruction.", [item])
    else:
        picture = picture_of(frame, _SIDE)
        heat = activations.activation_map(model, image, size, label)
        (result,) = predictor.pipeline()([frame], 1)
        what = result.summary()[0][0] if model.task.labels.is_whole_image else "what is found"
        what = what if label is None else model.class_names[label]
        item = Item(
            {
                "prediction": result.drawn_on(picture),
                f"evidence for {what}": heat_over(picture, heat),
            }
        )
        yield Gallery(
            f"{stem}_activation", "Class activation map: brighter places count for more.", [item]
        )

    titles = "maximum", "mean", "attention"
    items = [
        Item(
            {"input": cell(model_view)} | dict(zip(titles, map(coloured, panel), strict=True)),
            _stride(preprocessing, panel),
        )
        for panel in activations.spatial_attention(model, images)
    ]
    yield Gallery(f"{stem}_split_sam", "Split SAM, in each stage's last block.", items)

    if (attention := activations.token_attention(model, images)) is not None:
        names = ["all blocks", *(f"last block, head {n}" for n in range(1, _HEADS + 1))]
        pictures = {
            k: cell(heat_over(model_view, _scaled(v)))
            for k, v in zip(names, attention, strict=False)
        }
        yield Gallery(f"{stem}_attention", "Where the class token looks.", [Item(pictures)])

    items = []
    for level in activations.feature_maps(model, images):
        varied = level.flatten(1).std(1).topk(min(_CHANNELS, len(level))).indices.tolist()
        pictures = {"all channels": coloured(level.norm(dim=0))}
        pictures |= {f"channel {channel}": coloured(level[channel]) for channel in varied}
        items.append(Item(pictures, f"{_stride(preprocessing, level)}, {len(level)} channels"))
    caption = "Feature maps: their length, and the channels that vary most, each on its own scale."
    yield Gallery(f"{stem}_features", caption, items)


def _stride(preprocessing: Any, maps: Tensor) -> str:
    return f"stride {round(preprocessing.image_size / maps.shape[1])}"
