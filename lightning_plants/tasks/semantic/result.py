"""A segmenter's result for one photo."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from PIL import Image

from lightning_plants.core.images import MAX_PIXELS, Size, valid_pixels
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import IGNORE
from lightning_plants.core.tiles import Tile
from lightning_plants.inference.drawing import Legend, colour_of, palette, tinted
from lightning_plants.inference.results import Result

if TYPE_CHECKING:
    from lightning_plants.measuring.regions import Outlines

_DIFFERING = 2e-3  # the share of the pixels to which an export may give another class


def _blank(size: Size) -> np.ndarray:
    """(height, width) zeros. Those of a mosaic lie in a temporary file."""
    if size[0] * size[1] <= MAX_PIXELS:
        return np.zeros(size[::-1], np.uint8)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=size[::-1])


@dataclass(frozen=True)
class PixelPrediction(Result):
    """The class of each pixel."""

    mask: np.ndarray  # (height, width) uint8 places in the model's class names
    counts: dict[str, int]  # of the pixels, by class

    summary_unit: ClassVar = "share"

    @classmethod
    def restore(cls, output: Any, tile: Tile, preprocessing: Preprocessing) -> np.ndarray:
        labels = preprocessing.restore_classes(output, tile.size).numpy()
        return np.ascontiguousarray(labels[tile.core_at(tile.size)])

    @classmethod
    def assemble(cls, parts: Any, model: Any, threshold: float, **fields: Any) -> Self:
        mask, counts = _blank(fields["size"]), np.zeros(IGNORE + 1, np.int64)
        for tile in list(parts):
            labels = parts.pop(tile)  # each is freed once it is pasted
            counts += Image.fromarray(labels).histogram()
            mask[tile.core_in_photo] = labels * (labels != IGNORE)
        return cls(mask, dict(zip(model.class_names, counts.tolist(), strict=False)), **fields)

    def as_part(self, tile: Tile, size: Size) -> np.ndarray:
        valid = valid_pixels(self.origin.load()[0])
        labels = (
            self.mask if valid is None else np.where(np.asarray(valid), self.mask, np.uint8(IGNORE))
        )
        whole = np.asarray(Image.fromarray(labels).resize(tile.size, Image.Resampling.NEAREST))
        return whole[tile.core_at(tile.size)][: size[1] - tile.core[1], : size[0] - tile.core[0]]

    def without_gaps(self, valid: np.ndarray) -> Self:
        """Give pixels with no data the background's label, and count them for no class."""
        counts = np.bincount(self.mask[valid], minlength=len(self.counts)).tolist()
        return replace(
            self, mask=self.mask * valid, counts=dict(zip(self.counts, counts, strict=True))
        )

    @property
    def shares(self) -> dict[str, float]:
        total = max(1, sum(self.counts.values()))
        return {name: count / total for name, count in self.counts.items()}

    def summary(self) -> list[tuple[str, float]]:
        return list(self.shares.items())

    def draw(self, picture: Image.Image) -> tuple[Image.Image, Legend]:
        shares = enumerate(self.summary()[1:])
        legend = [(f"{name}: {share:.1%}", colour_of(i)) for i, (name, share) in shares if share]
        step = max(1, self.size[0] // (2 * picture.width))  # a mosaic's would not fit in memory
        return tinted(picture, self.mask[::step, ::step]), legend[:8]

    @classmethod
    def image_columns(cls, class_names: Sequence[str]) -> list[str]:
        return [f"{unit}/{name}" for unit in ("share", "pixels") for name in class_names]

    def image_row(self, class_names: Sequence[str]) -> list[Any]:
        return [*(round(share, 6) for share in self.shares.values()), *self.counts.values()]

    def outlines(self, photo: Image.Image) -> Outlines:
        from lightning_plants.measuring.regions import ClassMap

        return ClassMap(self.mask, list(self.counts))

    def mask_image(self) -> Image.Image:
        image = Image.fromarray(self.mask)
        image.putpalette(palette())
        return image

    @classmethod
    def difference(cls, pairs: Sequence[tuple[Any, Any]], threshold: float) -> str | None:
        gap = np.mean([(a.mask != b.mask).mean() for a, b in pairs])
        return None if gap <= _DIFFERING else f"{gap:.1%} of the pixels get another class"
