"""A detector's result for one photo."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from PIL import Image

from lightning_plants.core.boxes import paired_iou
from lightning_plants.core.errors import UserError
from lightning_plants.core.images import Size
from lightning_plants.core.ops import seams
from lightning_plants.core.ops.masks import mask_outlines, mask_patch
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.structures import Detections
from lightning_plants.core.tiles import Tile
from lightning_plants.datamodules.formats import writing
from lightning_plants.datamodules.formats.records import Thing
from lightning_plants.datamodules.shapes import patch_runs
from lightning_plants.inference.drawing import Legend, colour_of, draw_boxes, tinted
from lightning_plants.inference.results import PROB_TOLERANCE, Result, rounded_score

if TYPE_CHECKING:
    from lightning_plants.measuring.regions import Outlines

_COARSE = 3.0  # pixels to a cell of a mask, from which it is sharpened for measuring
_SAME_IOU, _COMPARED = 0.98, 100
_AGREEING = 0.95  # of an export's objects: rounding can tip NMS, and move a RoIPool's edge


@dataclass(frozen=True)
class Prediction(Result):
    """The objects in one image, best first."""

    boxes: np.ndarray  # (N, 4) xyxy
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,) places in the model's class names
    names: list[str]  # the class name of each object
    box_masks: np.ndarray | None = None  # (N, S, S) probabilities, each stretched over its box

    object_columns: ClassVar[tuple[str, ...]] = ("class", "score", "x1", "y1", "x2", "y2")

    @classmethod
    def of(cls, detections: Detections, class_names: Sequence[str], **fields: Any) -> Self:
        boxes, scores, labels, masks = (
            None if field is None else field.numpy() for field in vars(detections).values()
        )
        names = [class_names[label] for label in detections.labels.tolist()]
        return cls(boxes, scores, labels, names, masks, **fields)  # type: ignore[arg-type]

    @classmethod
    def restore(cls, output: Any, tile: Tile, preprocessing: Preprocessing) -> Detections:
        return preprocessing.restore(output, tile.size)

    @classmethod
    def assemble(cls, parts: Any, model: Any, threshold: float, **fields: Any) -> Self:
        detections = seams.joined(list(parts), parts.values())
        return cls.of(detections[detections.scores >= threshold], model.class_names, **fields)

    def as_part(self, tile: Tile, size: Size) -> Detections:
        boxes = (self.boxes * (tile.size[0] / self.size[0])).astype(np.float32)
        fields = self._cut_at(boxes, size), self.scores, self.labels, self.box_masks
        return Detections(*(torch.from_numpy(field) for field in fields if field is not None))

    def _cut_at(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        """Boxes cut to a raster that is smaller than its tile. Masks need theirs as they are."""
        return boxes if self.box_masks is not None else np.minimum(boxes, np.float32(size * 2))

    def without_gaps(self, valid: np.ndarray) -> Self:
        """Drop the objects whose boxes hold next to no data."""
        corners = self.boxes.round().clip(0).astype(int).tolist()
        kept = np.array([valid[y1:y2, x1:x2].mean() > 0.1 for x1, y1, x2, y2 in corners], bool)
        arrays = {k: v[kept] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays, names=list(compress(self.names, kept)))

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def counts(self) -> Counter[str]:
        """Objects by class name; 0 for a class with none."""
        return Counter(self.names)

    def mask(self, index: int) -> np.ndarray:
        """One object's pixels, as (height, width) bool. It is drawn on request."""
        return self._numbered([index], self.size) > 0

    def instances(self, size: Size | None = None) -> np.ndarray:
        """(height, width) int32: 0, or the number from 1 of the best object there; at any size."""
        return self._numbered(range(len(self)), size or self.size)

    def _numbered(self, indices: Sequence[int], size: Size) -> np.ndarray:
        if self.box_masks is None:
            raise UserError("This model finds boxes alone. Train the config `segment` for masks.")
        owners, scale = np.zeros(size[::-1], np.int32), np.divide(size * 2, self.size * 2)
        for index in reversed(indices):
            patch, left, top = mask_patch(self.box_masks[index], self.boxes[index] * scale)
            rows, columns = slice(top, top + patch.shape[0]), slice(left, left + patch.shape[1])
            owners[rows, columns][patch] = index % len(self) + 1
        return owners

    def draw(self, picture: Image.Image) -> tuple[Image.Image, Legend]:
        if self.box_masks is not None:
            picture = tinted(picture, self.instances(picture.size))
        colours = list(map(colour_of, self.labels.tolist()))
        captions = [f"{score:.2f}" for score in self.scores]
        if len(self.counts) > 1:
            captions = list(map("{} {}".format, self.names, captions))
        draw_boxes(picture, self.size, self.boxes, colours, captions)
        return picture, self.legend()

    def legend(self) -> Legend:
        """The counts of the commonest classes, each in its colour."""
        colour = dict(zip(self.names, map(colour_of, self.labels.tolist()), strict=True))
        lines = [(f"{name}: {n}", colour[name]) for name, n in self.counts.most_common(8)]
        return lines or [("nothing found", "white")]

    @classmethod
    def image_columns(cls, class_names: Sequence[str]) -> list[str]:
        return ["count", *(f"count/{name}" for name in class_names)]

    def image_row(self, class_names: Sequence[str]) -> list[Any]:
        return [len(self), *map(self.counts.__getitem__, class_names)]

    def object_rows(self) -> Iterator[list[Any]]:
        for name, score, box in zip(
            self.names, self.scores, writing.rounded(self.boxes), strict=True
        ):
            yield [name, rounded_score(score), *box]

    def counted_names(self) -> Iterable[str]:
        return self.names

    def things(self, as_runs: bool = False) -> Iterator[Thing]:
        for index, box in enumerate(self.boxes):
            thing = Thing(self.names[index], box.tolist(), score=rounded_score(self.scores[index]))
            if self.box_masks is not None:
                mask = self.box_masks[index]
                if as_runs:
                    thing.shape = patch_runs(*mask_patch(mask, box), self.size)
                else:  # an object whose mask is empty is still counted
                    thing.shape = mask_outlines(mask, box) or mask_outlines(mask * 0 + 1, box)
            yield thing

    @classmethod
    def difference(cls, pairs: Sequence[tuple[Any, Any]], threshold: float) -> str | None:
        both_ways = [pair for both in pairs for pair in (both, both[::-1])]
        same, tied = np.concatenate([a._twins_in(b, threshold) for a, b in both_ways], 1)
        if len(same) and (same.mean() < 0.5 or (same | tied).mean() < _AGREEING):
            return f"{1 - same.mean():.0%} of the objects differ"
        return None

    def _twins_in(self, other: Prediction, threshold: float) -> np.ndarray:
        """(2, N) for the best objects: whether each has a twin, and whether a rival tied in NMS."""
        count = min(_COMPARED, int((self.scores > threshold + PROB_TOLERANCE).sum()))
        iou = paired_iou(*map(torch.from_numpy, (self.boxes[:count, None], other.boxes))).numpy()
        iou *= self.labels[:count, None] == other.labels
        gap = abs(self.scores[:count, None] - other.scores)
        twins = (iou > _SAME_IOU) & (gap <= PROB_TOLERANCE)
        if self.box_masks is not None and other.box_masks is not None:
            a, b = twins.nonzero()
            mask_gaps = abs(self.box_masks[a] - other.box_masks[b]).mean((1, 2))
            twins[a, b] = mask_gaps <= 5 * PROB_TOLERANCE
        return np.stack([twins.any(1), ((iou > 0.25) & (iou <= _SAME_IOU) & (gap < 1e-5)).any(1)])


class MaskPrediction(Prediction):
    """The objects in one image, each with its mask."""

    object_columns = (*Prediction.object_columns, "pixels")

    def object_rows(self) -> Iterator[list[Any]]:
        assert self.box_masks is not None
        for row, mask, box in zip(super().object_rows(), self.box_masks, self.boxes, strict=True):
            yield [*row, int(mask_patch(mask, box)[0].sum())]

    def outlines(self, photo: Image.Image) -> Outlines:
        from lightning_plants.measuring.regions import Region
        from lightning_plants.measuring.sharpening import sharpened

        assert self.box_masks is not None
        regions = []
        for mask, box, name, score in zip(
            self.box_masks, self.boxes, self.names, self.scores, strict=True
        ):
            is_coarse = (box[2:] - box[:2]).max() > _COARSE * len(mask)
            patch = sharpened(mask, box, photo) if is_coarse else mask_patch(mask, box)
            if not patch[0].any():  # an object whose mask is empty is still counted
                patch = mask_patch(np.ones_like(mask), box)
            regions.append(Region(*patch, name, rounded_score(score)))
        return regions

    def mask_image(self) -> Image.Image:
        return Image.fromarray(self.instances().clip(max=65535).astype(np.uint16))
