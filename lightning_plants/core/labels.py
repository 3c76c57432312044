"""The kinds of label that readers give and tasks ask for. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from lightning_plants.core.samples import Sample


@dataclass(frozen=True)
class LabelKind:
    """What a task reads of each image.

    Attributes:
        name: As messages call it.
        has_objects: Each object has a box and a class, and counts from a score threshold.
        needs_outlines: A box is not enough, so formats that have only boxes are refused.
        has_background: Every pixel has a class, and class 0 is the background.
        is_whole_image: The label is of the image as a whole, so it can be cropped but not tiled.
        is_points: Only the centre of each object counts.
    """

    name: str
    has_objects: bool = False
    needs_outlines: bool = False
    has_background: bool = False
    is_whole_image: bool = False
    is_points: bool = False

    @property
    def takes_windows(self) -> bool:
        """Whether a model can train on windows that are cut from its canvases."""
        return self.has_objects and not self.needs_outlines

    def has_truth(self, samples: Sequence[Sample]) -> bool:
        """Whether there is anything to score these images against."""
        needs_no_label = self.has_background or self == NO_LABELS
        return any(needs_no_label or sample.is_labelled for sample in samples)


BOXES = LabelKind("boxes", has_objects=True)
POINTS = LabelKind("points", has_objects=True, is_points=True)
OUTLINES = LabelKind("outlines", has_objects=True, needs_outlines=True)
PIXEL_CLASSES = LabelKind("pixel classes", needs_outlines=True, has_background=True)
IMAGE_CLASS = LabelKind("image classes", is_whole_image=True)
IMAGE_VALUE = LabelKind("numbers", is_whole_image=True)
NO_LABELS = LabelKind("no labels", is_whole_image=True)
