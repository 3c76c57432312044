"""The papers' data sets: `PlantData` with each one's format and split. See docs/data-sets.md."""

import dataclasses
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.labels import BOXES, IMAGE_CLASS
from lightning_plants.core.registry import register_dataset
from lightning_plants.core.samples import EXCLUDED
from lightning_plants.core.task import tasks_reading
from lightning_plants.datamodules.formats import labelme
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.module import PlantData
from lightning_plants.datamodules.pretraining import open_folder
from lightning_plants.datamodules.reading import DatasetReader

_OXFORD_17 = "https://www.robots.ox.ac.uk/~vgg/data/flowers/17"
_FIVE_FLOWERS = "https://storage.googleapis.com/download.tensorflow.org/example_images"


class NamedData(PlantData):
    """A known data set. `defaults` are its settings, unless the user gives others.

    Args:
        download: Fetch a public set into the root, if that is missing or empty.
    """

    defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, download: bool = False, **kwargs: Any) -> None:
        chosen = {name: value for name, value in kwargs.items() if value is not None}
        kwargs = self.defaults | chosen
        super().__init__(**kwargs)
        require(
            bool(self.root or "sample" in self.defaults),
            f"{type(self).__name__} needs --data.root: its folder.",
        )
        self.download = download

    def fetch(self, folder: Path) -> None:
        """Download the set into an empty folder."""
        raise UserError(
            f"{type(self).__name__} is not public, so it cannot be downloaded. "
            "docs/data-sets.md shows how to lay out your own copy."
        )

    @cached_property
    def reader(self) -> DatasetReader:
        root = Path(self.folder).expanduser()
        if self.download and not (root.exists() and any(root.iterdir())):
            try:
                root.parent.mkdir(parents=True, exist_ok=True)
                # Beside the root, so that a cut-off download is never taken for the set.
                with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                    (fetched := Path(scratch, "set")).mkdir()
                    self.fetch(fetched)
                    fetched.replace(root)
            except (OSError, RuntimeError) as error:
                raise UserError(
                    f"{type(self).__name__} cannot be downloaded ({error}). "
                    f"Connect and run again, or put a copy in {root}."
                ) from error
        return open_folder(root, self.options)


@register_dataset("oxford102")
class Oxford102(NamedData):
    """102 flower species, with the authors' split (Nilsback and Zisserman, 2008)."""

    def fetch(self, folder: Path) -> None:
        from torchvision.datasets import Flowers102

        Flowers102(folder, download=True)


@register_dataset("oxford17")
class Oxford17(NamedData):
    """17 flower species, with the authors' first split (Nilsback and Zisserman, 2006)."""

    def fetch(self, folder: Path) -> None:
        from torchvision.datasets import utils

        utils.download_and_extract_archive(
            f"{_OXFORD_17}/17flowers.tgz", folder, remove_finished=True
        )
        utils.download_url(f"{_OXFORD_17}/datasplits.mat", folder)


@register_dataset("five_flowers")
class FiveFlowers(NamedData):
    """TensorFlow's flower photos, in class folders. No split is published."""

    def fetch(self, folder: Path) -> None:
        from torchvision.datasets import utils

        url = f"{_FIVE_FLOWERS}/flower_photos.tgz"
        utils.download_and_extract_archive(url, folder, remove_finished=True)


@register_dataset("flowers13")
class Flowers13(NamedData):
    """The MAE paper's 13-class detection set."""

    defaults: ClassVar = {"format": "yolo", "split_shares": [8, 1, 1]}


@register_dataset("plantclef")
class PlantClef(NamedData):
    """ULS-FRCN's five species from PlantCLEF 2015, with its authors' boxes."""

    defaults: ClassVar = {"format": "voc", "split_shares": [429, 48, 54]}


@register_dataset("tjau10")
class Tjau10(NamedData):
    """The ShuffleNet paper's ten species."""

    defaults: ClassVar = {"format": "folders", "split_shares": [6, 2, 2]}


@register_dataset("chrysanthemum")
class Chrysanthemum(NamedData):
    """MC-LCNN's field frames, stretched to a square."""

    defaults: ClassVar = {"split_shares": [6, 3, 1], "resize": "stretch"}


@register_dataset("green_wall")
class GreenWall(NamedData):
    """The cascade's frames, in `clear/` and `blurry/`. Any other folder is read as it is.

    All stages share the classifier's split, so that no test frame trains an earlier stage. The
    detector sees the greenery alone, as it will after the segmenter.
    """

    defaults: ClassVar = {"split_shares": [4646, 581, 581], "sample": "wall"}
    _FORMATS: ClassVar[dict[Any, str]] = {IMAGE_CLASS: "folders", BOXES: "voc"}

    @cached_property
    def reader(self) -> DatasetReader:
        options, root = self.options, Path(self.folder).expanduser()
        if not any(path.name.lower() == "clear" for path in (*root.glob("*"), *root.glob("*/*"))):
            return super().reader
        gate = DatasetReader(
            root,
            dataclasses.replace(
                options, task=tasks_reading(IMAGE_CLASS)[0], format="folders", black_outside=None
            ),
        ).finish()
        clear = {s.name: s.split for s in gate.samples if "clear" in s.name.lower().split("/")[:-1]}
        frames = {s.name: s.split for s in gate.samples} if options.labels == IMAGE_CLASS else clear
        outlined = options.labels == BOXES and labelme.is_present(Source(root, options))
        self.options = dataclasses.replace(
            options,
            format=options.format or self._FORMATS.get(options.labels, "labelme"),
            black_outside=options.black_outside or ("labelme" if outlined else None),
        )
        reader = DatasetReader(root, self.options)
        for sample in reader.usable:
            sample.split = frames.get(sample.name, EXCLUDED)
        for names in reader.dataset.notes.values():  # a blurry frame is not meant to have labels
            names[:] = [n for n in names if n in clear or "blurry" not in n.lower().split("/")]
        for note in [note for note, names in reader.dataset.notes.items() if not names]:
            del reader.dataset.notes[note]
        return reader
