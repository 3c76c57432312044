"""A segmenter's result for one photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from PIL import Image

from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.tiles import Tile
from lightning_plants.inference.drawing import Legend, colour_of, palette, tinted
from lightning_plants.inference.results import Result

if TYPE_CHECKING:
    from lightning_plants.measuring.regions import Outlines

_DIFFERING = 2e-3  # the share of the pixels to which an export may give another class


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
    def assemble(cls, parts: dict[Tile, Any], model: Any, threshold: float, **fields: Any) -> Self:
        mask = np.zeros(fields["size"][::-1], np.uint8)
        while parts:  # each is freed once it is pasted
            tile, labels = parts.popitem()
            mask[tile.core_in_photo] = labels
        counts = zip(model.class_names, Image.fromarray(mask).histogram(), strict=False)
        return cls(mask, dict(counts), **fields)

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
        return tinted(picture, self.mask), legend[:8]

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
