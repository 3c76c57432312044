"""What `predict` gives for each image, in the pixels of the upright original."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import numpy as np
from PIL import Image

from lightning_plants.core.images import Size, UnreadableImage
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.tiles import Tile
from lightning_plants.datamodules.formats.records import Thing
from lightning_plants.inference.drawing import DRAWN_SIDE, Legend, draw_lines, picture_of
from lightning_plants.inference.frames import Frame

if TYPE_CHECKING:
    from lightning_plants.measuring.regions import Outlines

PROB_TOLERANCE = 2e-3  # by which an exported model's probabilities may differ


def rounded_score(score: float) -> float:
    """A score as the tables hold it."""
    return round(float(score), 5)


@dataclass(frozen=True, kw_only=True)
class Sourced:
    """Where a result comes from."""

    origin: Frame = field(default=Frame("", b""), repr=False, compare=False)
    error: str | None = None  # why it is `Unreadable`

    @property
    def source(self) -> str:
        """The file or the camera; for a picture in memory, its place among the images."""
        return self.origin.name

    @property
    def frame(self) -> int | None:
        """Its number in a video or from a camera, from 0."""
        return self.origin.number


@dataclass(frozen=True)
class Unreadable(Sourced):
    """Stands for a photo that could not be read. Asking what it shows raises its error."""

    def __len__(self) -> NoReturn:
        raise UnreadableImage(self.error)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnreadableImage(self.error)


@dataclass(frozen=True, kw_only=True)
class Result(Sourced):
    """The base of each task's result, which assembles, draws and tabulates itself.

    Attributes:
        table: The name of the CSV file with a row for each image.
        object_columns: Those of `object_rows`; none where the task finds no objects.
        summary_unit: What the numbers of `summary` are.
    """

    size: Size

    table: ClassVar[str] = "counts.csv"
    object_columns: ClassVar[tuple[str, ...]] = ()
    summary_unit: ClassVar[str] = "score"

    def plot(self) -> Image.Image:
        """The photo with this result drawn on it, at its own size up to 2,048 px."""
        return self.drawn_on(picture_of(self.origin, min(max(self.size), DRAWN_SIDE)))

    def drawn_on(self, picture: Image.Image, remark: str = "") -> Image.Image:
        """This result on a copy of its photo at any size, with a legend."""
        picture, legend = self.draw(picture.copy())
        draw_lines(picture, [*legend, (remark, "white")] if remark else legend)
        return picture

    # What a task's result defines.

    @classmethod
    def restore(cls, output: Any, tile: Tile, preprocessing: Preprocessing) -> Any:
        """Bring a head's prediction for one tile, or a whole photo, to the CPU and its pixels."""
        return output.cpu()

    @classmethod
    def assemble(cls, parts: Any, model: Any, threshold: float, **fields: Any) -> Self:
        """Make a photo's result from its restored parts, by `Tile`, and this class's `fields`."""
        raise NotImplementedError

    def as_part(self, tile: Tile, size: Size) -> Any:
        """This result for a reduced window of a raster of `size`, as `restore` would give it."""
        raise NotImplementedError

    def as_unknown(self) -> Self:
        """This result, for a photo that is unlike all that the model was trained on."""
        return self

    def without_gaps(self, valid: np.ndarray) -> Self:
        """Leave out what lies where the (H, W) bool `valid` says that the photo has no data."""
        return self

    def draw(self, picture: Image.Image) -> tuple[Image.Image, Legend]:
        """Draw on the picture, and return it with the lines of its legend."""
        return picture, [(f"{name}: {number:.4g}", "white") for name, number in self.summary()]

    def summary(self) -> list[tuple[str, float]]:
        """A few named numbers that say what the whole image shows."""
        return []

    @classmethod
    def image_columns(cls, class_names: Sequence[str]) -> list[str]:
        """The titles of `image_row`."""
        raise NotImplementedError

    def image_row(self, class_names: Sequence[str]) -> list[Any]:
        """Its cells in the table of images."""
        raise NotImplementedError

    def object_rows(self) -> Iterable[list[Any]]:
        """Its rows in the table of objects."""
        return ()

    def counted_names(self) -> Iterable[str]:
        """The class of each thing that a job's totals count."""
        return ()

    def things(self, as_runs: bool = False) -> Iterator[Thing]:
        """Its objects as labels. Masks come as outlines, unless runs, which are exact, will do."""
        return iter(())

    def outlines(self, photo: Image.Image) -> Outlines:
        """Its objects' pixels for `measure`, given its photo at full size."""
        raise NotImplementedError

    def mask_image(self) -> Image.Image:
        """Its file in the format `masks`."""
        raise NotImplementedError

    @classmethod
    def difference(cls, pairs: Sequence[tuple[Any, Any]], threshold: float) -> str | None:
        """What differs between a model's results and its export's, if anything."""
        for original, exported in pairs:
            for (name, a), (_, b) in zip(original.summary(), exported.summary(), strict=True):
                if abs(a - b) > PROB_TOLERANCE * max(1, abs(a)):
                    return f"{name} is {b:.4g}, not {a:.4g}"
        return None
