"""From a photo to a model's input, and from boxes on that input back to the photo."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from lightning_plants.core.bands import Bands, planes
from lightning_plants.core.boxes import centres, clipped, sizes
from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.images import PAD, ImageSource, Size, load_image
from lightning_plants.core.ops.enhancers import ENHANCERS
from lightning_plants.core.ops.masks import likeliest_classes, reframed
from lightning_plants.core.structures import Detections
from lightning_plants.core.tiles import Tile
from lightning_plants.core.value_range import ValueRange

_THINNEST = 1.01  # px. The readers drop a box under 1, and writing one rounds it.


def middle(images: Tensor, side: int) -> Tensor:
    """The middle of square images."""
    start = (images.shape[-1] - side) // 2
    return images[..., start : start + side, start : start + side]


@dataclass(frozen=True)
class Preprocessing:
    """Fit into a square, enhance, and normalise. Saved in the model file."""

    image_size: int
    stretch: bool = False  # fill the square, rather than letterbox into its top left
    enhancer: str | None = None
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    crop: float | None = None  # the canvas is the photo's middle square; the input, this much of it
    tile: int | None = None  # the side of the pieces that a photo is cut into, each for one canvas
    value_range: ValueRange | None = None  # of its training images, if they had more than 8 bits
    bands: Bands | None = None  # that the model is shown, unless they are plain colours
    band_count: int | None = None  # of the images that those were chosen from
    ground_resolution: float | None = None  # metres to a pixel of its training rasters
    match_radius: float | None = None  # pixels, within which a found point is a labelled one

    def __post_init__(self) -> None:
        if self.enhancer not in (None, *ENHANCERS):
            raise unknown_name("enhancer", str(self.enhancer), ENHANCERS)
        require(
            not self.enhancer or self.channels == 3,
            "--data.enhancer is for three bands. Pick those with --data.bands.",
        )

    @property
    def channels(self) -> int:
        """Of the model's input. One or two bands are repeated to three."""
        return max(3, len(self.bands or ()))

    @property
    def canvas_type(self) -> type[np.generic]:
        """Bytes; but floats for chosen bands of more than 8 bits, which so keep their depth."""
        return np.float32 if self.bands and self.value_range else np.uint8

    def test_pattern(self, device: torch.device) -> Tensor:
        """One normalised input, whose features tell encoders apart."""
        shape = 1, self.channels, self.image_size, self.image_size
        return torch.arange(float(math.prod(shape)), device=device).sin().view(shape)

    @property
    def canvas_size(self) -> int:
        """The side of the square that is cached and augmented."""
        return self.image_size + 2 * round(self.image_size * (1 / (self.crop or 1) - 1) / 2)

    @property
    def canvas_bytes(self) -> tuple[int, int, int]:
        """The shape of that square, as an array of bytes."""
        depth = self.channels * np.dtype(self.canvas_type).itemsize
        return self.canvas_size, self.canvas_size, depth

    def fitted(self, size: Size) -> Size:
        """The width and height that a photo of this size is scaled to."""
        if self.stretch:
            return self.image_size, self.image_size
        scale = self.canvas_size / (min(size) if self.crop else max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    def scale(self, size: Size) -> np.ndarray:
        """The four factors that take an xyxy box from the photo to the canvas."""
        width, height = self.fitted(size)
        return np.array([width / size[0], height / size[1]] * 2, np.float32)

    def needed(self, size: Size) -> Size:
        """The least that a photo of this size has to be decoded at."""
        width = min(size[0], self.tile or size[0])
        height = min(size[1], self.tile or size[1])
        x, y = self.fitted((width, height))
        return math.ceil(size[0] * x / width), math.ceil(size[1] * y / height)

    def load(self, source: ImageSource | bytes) -> tuple[np.ndarray, Size]:
        """The (S, S, 3) uint8 canvas of a whole photo, and the photo's upright size."""
        image, size = load_image(source, self.fitted, self.value_range)
        return self.letterbox(image, size), size

    def letterbox(self, image: Image.Image, size: Size, tile: Tile | None = None) -> np.ndarray:
        """The canvas of a photo or its tile. `image` may be a reduced copy of one of `size`."""
        return next(self.canvases(image, size, [tile]))

    def canvases(
        self, image: Image.Image, size: Size, tiles: Iterable[Tile | None], name: str = "The image"
    ) -> Iterator[np.ndarray]:
        """Likewise, of each of a photo's tiles."""
        if not self.bands:
            return (self._fitted_in(image, size, tile) for tile in tiles)
        chosen = planes(image, self.bands, self.band_count, name)
        chosen += chosen[-1:] * (3 - len(chosen))
        stacks = (np.dstack([self._fitted_in(x, size, tile) for x in chosen]) for tile in tiles)
        return (stack.astype(self.canvas_type, copy=False) for stack in stacks)

    def _fitted_in(self, image: Image.Image, size: Size, tile: Tile | None) -> np.ndarray:
        if self.crop:
            square = self.canvas_size, self.canvas_size
            return np.asarray(ImageOps.fit(image, square, Image.Resampling.BILINEAR))
        box: Any = tile and tuple(np.multiply(tile.window, image.size * 2) / (size * 2))
        fitted, grey = self.fitted(tile.size if tile else size), PAD if self.bands else (PAD,) * 3
        canvas = Image.new(image.mode, (self.image_size,) * 2, grey)
        canvas.paste(image.resize(fitted, Image.Resampling.BILINEAR, box))
        return np.asarray(canvas)

    def _by_channel(self, of_colours: tuple[float, ...]) -> tuple[float, ...]:
        return *of_colours, *[sum(of_colours) / 3] * (self.channels - 3)

    def normalise(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) from 0 to 255, to the model's float32 input, channels last."""
        if self.crop:
            images = middle(images, self.image_size)
        out = images.to(torch.float32, memory_format=torch.channels_last, copy=True)
        if self.enhancer:
            enhanced = ENHANCERS[self.enhancer](out).clamp_(0, 255)
            out = enhanced.contiguous(memory_format=torch.channels_last)
        means, deviations = map(self._by_channel, (self.mean, self.std))
        if out.is_cpu:  # row by row, as three values at a time are too few for its vectors
            width = out.shape[3]
            mean, std = (
                torch.tensor([255 * x for x in own] * width) for own in (means, deviations)
            )
            rows = out.permute(0, 2, 3, 1).flatten(2).sub_(mean).div_(std)
            return rows.unflatten(2, (width, -1)).permute(0, 3, 1, 2)
        # Python numbers, because a tensor of them would be a copy from the host at each step.
        for channel, centre, spread in zip(out.unbind(1), means, deviations, strict=True):
            channel.sub_(255 * centre).div_(255 * spread)
        return out

    def as_pixels(self, images: Tensor) -> Tensor:
        """Normalised (B, 3, H, W) images, as (B, H, W, 3) uint8 on the CPU."""
        colours = images[:, :3].float().cpu().permute(0, 2, 3, 1) * torch.tensor(self.std)
        return ((colours + torch.tensor(self.mean)) * 255).round().clamp(0, 255).byte()

    def restore(self, found: Detections, size: Size) -> Detections:
        """Detections on the canvas, moved to the CPU and to the photo's own pixels."""
        found = found.to("cpu")
        boxes = found.boxes / torch.from_numpy(self.scale(size))
        inside = clipped(boxes, size[::-1])
        masks = None if found.masks is None else reframed(found.masks, boxes, inside)
        return Detections(inside, found.scores, found.labels, masks)[
            sizes(inside).amin(1) > _THINNEST
        ]

    def restore_points(self, found: Detections, size: Size) -> Detections:
        """Likewise for the boxes about points, which would move if the photo's edge cut them."""
        found = found.to("cpu")
        found = replace(found, boxes=found.boxes / torch.from_numpy(self.scale(size)))
        return found[(centres(found.boxes) < torch.tensor(size)).all(1)]

    def restore_classes(self, probs: Tensor, size: Size) -> Tensor:
        """(K, S, S) probabilities on the canvas, as the photo's pixels' labels, on the CPU."""
        width, height = self.fitted(size)
        return likeliest_classes(probs[:, :height, :width], size).cpu()
