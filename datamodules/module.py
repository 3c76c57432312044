"""The DataModule that reads a folder as it is."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from lightning_plants.core.bands import checked_bands, chosen_bands
from lightning_plants.core.errors import check_range, require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.core.labels import NO_LABELS
from lightning_plants.core.points import spacing
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Dataset, Sample, evenly
from lightning_plants.core.system.distributed import current_rank, gathered
from lightning_plants.core.system.threads import serial_blas
from lightning_plants.core.task import Task, task_named
from lightning_plants.core.tiles import checked_side
from lightning_plants.datamodules.augment.pipeline import Augment, Augmentation
from lightning_plants.datamodules.loading import windows
from lightning_plants.datamodules.loading.cache import CACHE_GB
from lightning_plants.datamodules.loading.feature_loader import FeatureLoader, Views
from lightning_plants.datamodules.loading.loader import BatchLoader, Epoch
from lightning_plants.datamodules.loading.map_bank import MapBank
from lightning_plants.datamodules.loading.order import balancing_weights, in_order
from lightning_plants.datamodules.loading.pixels import Pixels, Place
from lightning_plants.datamodules.loading.tiling import note_small_objects, tiled
from lightning_plants.datamodules.matching import match_classes, match_range
from lightning_plants.datamodules.options import DATA_OPTIONS, Options, checked_area_limits
from lightning_plants.datamodules.pretraining import open_folder
from lightning_plants.datamodules.reading import DatasetReader, no_earlier_sides
from lightning_plants.datamodules.synthetic.sample import Subject, sample_folder

MAX_IMAGE_SIZE = 4096
_CROP = 224 / 256
_POINT_ZOOM = 2  # crowded points need more cells than their photos have pixels for


class PlantData(LightningDataModule):
    """Images and labels from one folder.

    Args:
        root: The folder, as the labelling tool saved it. Without one, the synthetic sample.
        image_size: The side of the square that photos are letterboxed into; null to choose it
            from the size of the objects.
        batch_size: Images in a step, on each device.
        augment: The augmentations for training: names, module:function, or functions.
        augment_chances: The share of images that an augmentation applies to; a half if not given.
        resize: letterbox keeps a photo's shape; stretch fills the square; crop, for whole-image
            tasks, takes the middle 7/8 of its short side.
        enhancer: unsharp, laplace, sobel, high_boost or hsv_v. It is saved with the model.
        format: The label format, where the folder holds several.
        group_by: A regex whose match in an image's path names its group; none for no name groups.
        split_file: A YAML or JSON file that lists each split's images.
        split_shares: Train, val and test shares of a split that has to be made; 70, 15, 15.
        split_seed: Seeds such a split. It is apart from the training seed.
        class_column: The table's column that holds the class or the number.
        masks: The folder or the ending of the mask images, where there are several.
        mask_classes: Each class's colour or value in the masks, the background first.
        mask_foreground: white or black, in black-and-white masks.
        cache: Where decoded images are kept: auto, device, disk or none.
        cache_gb: The size that the disk caches of all runs stay under.
        sample_scenes: Training scenes in the synthetic sample.
        sample_held_out: Its scenes for validation, and as many for the test; by default 120.
        balance: Whether to show every class equally often in training.
        black_outside: A format in the folder whose outlines are kept; the rest is painted black.
        sample: What the synthetic sample shows: plants on soil, or a green wall.
        tile: Cut photos into overlapping squares of this side, for small objects. It is saved
            with the model.
        area_limits: The two box areas, in the model's pixels, that part small, medium and large
            objects in the report; by default COCO's, in the photos' pixels.
        window: Train a detector on windows of this side, cut from the square; auto to choose it
            from the size of the objects.
        box_layout: xyxy, xywh or cxcywh, for a table that holds each box in one cell.
        value_range: White, or [black, white], in images of more than 8 bits; by default the
            smallest usual range that holds the training images. It is saved with the model.
        repeats: How many times an epoch shows each image.
        bands: Those that the model is shown, in order and from 1, as 4,1,2; by default all.
        layer: The vector file of the labels, where there are several.
        labelled_area: A vector file with polygons of the ground that is labelled.
        match_radius: The pixels within which a found point matches a labelled one; by default half
            the labels' spacing. It is saved with the model.
    """

    def __init__(
        self,
        root: str | None = None,
        image_size: int | None = 224,
        batch_size: int = 32,
        augment: list[str | Augmentation] | None = None,
        augment_chances: dict[str, float] | None = None,
        resize: Literal["letterbox", "stretch", "crop"] | None = None,
        enhancer: str | None = None,
        format: str | None = None,
        group_by: str | None = None,
        split_file: str | None = None,
        split_shares: list[float] | None = None,
        split_seed: int = 0,
        class_column: str | None = None,
        masks: str | None = None,
        mask_classes: dict[str, int | str] | None = None,
        mask_foreground: str = "white",
        cache: Place = "auto",
        cache_gb: float = CACHE_GB,
        sample_scenes: int = 1024,
        balance: bool = False,
        black_outside: str | None = None,
        sample: Subject | None = None,
        tile: int | None = None,
        area_limits: list[float] | None = None,
        window: int | Literal["auto"] | None = None,
        box_layout: str | None = None,
        value_range: float | list[float] | None = None,
        repeats: int = 1,
        bands: list[int] | str | int | None = None,
        match_radius: float | None = None,
        layer: str | None = None,
        labelled_area: str | None = None,
        sample_held_out: int | None = None,
    ) -> None:
        super().__init__()
        arguments = locals()
        self.options = Options(**{name: arguments[name] for name in DATA_OPTIONS})
        self._chooses_size = image_size is None
        image_size = windows.SMALLEST if image_size is None else image_size
        require(
            window in (None, "auto")
            or (isinstance(window, int) and window > 0 and window % 32 == 0),
            f"--data.window is {window}. Give a multiple of 32, auto or null.",
        )
        require(
            32 <= image_size <= MAX_IMAGE_SIZE,
            f"--data.image_size is {image_size}. Give 32 to {MAX_IMAGE_SIZE}.",
        )
        require(batch_size > 0, f"--data.batch_size is {batch_size}. Give at least 1.")
        require(sample_scenes > 0, f"--data.sample_scenes is {sample_scenes}. Give at least 1.")
        check_range("--data.sample_held_out", sample_held_out, 1)
        require(root != "", "--data.root is empty. Give a folder, or leave it out for the sample.")
        self.root, self.batch_size = root and os.fspath(root), batch_size
        self.area_limits = checked_area_limits(area_limits)
        check_range("--data.repeats", repeats, 1, 1000)
        self._asked_window, self.repeats = window, repeats
        self._asked = Preprocessing(
            image_size,
            resize == "stretch",
            enhancer,
            crop=_CROP if resize == "crop" else None,
            tile=checked_side(tile, "--data.tile"),
            match_radius=match_radius,
        )
        check_range("--data.match_radius", match_radius, 0.01)
        self._asked_bands = checked_bands(bands)
        self.augment = Augment(augment or (), augment_chances, image_size)
        self.balance, self.sample = balance, sample or "plants"
        self._start = 0, False
        # As a `DatasetReader` has them.
        self.earlier_sides: Callable[[Sequence[Sample]], dict[Sample, str]] = no_earlier_sides
        self.stored_split: dict[str, str] = {}
        self._fixed: Preprocessing | None = None  # that of a model that exists already
        self._class_names: list[str] | None = None  # likewise
        self.features: dict[str, Views | MapBank] = {}  # by split, of a frozen encoder
        self.cache, self.cache_gb, self.sample_scenes = cache, cache_gb, sample_scenes
        self.sample_held_out = sample_held_out

    def prepare_for(
        self,
        task: Task,
        preprocessing: Preprocessing | None = None,
        class_names: Sequence[str] | None = None,
    ) -> None:
        """Say what the labels are needed for, before the folder is read.

        A model that exists already gives its `preprocessing` and `class_names`. The batches then
        follow those, whatever size this was made with and however the folder orders its classes.
        """
        asked, labels = preprocessing or self._asked, task.labels
        require(
            not asked.crop or labels.is_whole_image,
            "--data.resize crop would cut labelled objects off. Use letterbox or stretch.",
        )
        require(
            not (asked.crop and self.options.black_outside),
            "--data.black_outside needs whole photos. Use --data.resize letterbox or stretch.",
        )
        require(
            not (asked.tile and labels.is_whole_image),
            "--data.tile is for boxes and masks: a tile need not show what names its photo.",
        )
        require(
            self._asked_window in (None, "auto") or labels.takes_windows,
            "--data.window is for boxes and points. Use --data.tile for masks.",
        )
        in_use, is_new_task = vars(self).get("preprocessing"), task.name != self.options.task
        self._fixed, self._class_names = preprocessing, list(class_names) if class_names else None
        self.options = dataclasses.replace(self.options, task=task.name)
        self.features = {}
        vars(self).pop("preprocessing", None)
        if is_new_task or (in_use and in_use != self.preprocessing):
            for name in ("reader", "window", "pixels", "dataset"):
                vars(self).pop(name, None)

    @property
    def task(self) -> Task:
        require(bool(self.options.task), "Give PlantData to a Trainer, with a module to train.")
        return task_named(str(self.options.task))

    @cached_property
    def preprocessing(self) -> Preprocessing:
        """How photos become the model's input. It reads the folder."""
        chosen = self._fixed or dataclasses.replace(self._asked, **self._choices())
        self.augment.side = chosen.image_size
        return chosen

    def _choices(self) -> dict[str, Any]:
        """The fields of `preprocessing` that follow from the data."""
        labels, asked, chosen = self.task.labels, self._asked, dict[str, Any]()
        if self._chooses_size and labels.has_objects:
            zoom = _POINT_ZOOM if labels.is_points else 1
            chosen["image_size"] = windows.chosen_image_size(self.reader.usable, asked.tile, zoom)
        if labels.is_points and not asked.match_radius:
            chosen["match_radius"] = round(spacing(self.reader.usable) / 2, 1)
        if self.root:
            chosen["value_range"] = self.reader.dataset.value_range
            chosen["ground_resolution"] = self.reader.ground_resolution()
            if labels != NO_LABELS or self._asked_bands:  # an autoencoder paints three colours
                bands = chosen_bands(self.reader.usable, self._asked_bands)
                chosen["bands"], chosen["band_count"] = bands
        return chosen

    @cached_property
    def window(self) -> int | None:
        """The side of the training windows, where there are any."""
        size, asked = self.preprocessing.image_size, self._asked_window
        if asked == "auto" and self.task.labels.takes_windows:
            return windows.chosen_window(self.reader.usable, self.preprocessing.tile, size)
        return asked if isinstance(asked, int) and asked < size else None

    def turn_off_windows(self) -> None:
        """Train on whole canvases, for a backbone that cannot take the windows."""
        require(self._asked_window == "auto", "This backbone cannot take that --data.window.")
        self.window = None

    @property
    def window_share(self) -> float:
        """What a window counts for in images a second: its share of the square."""
        return (self.window / self.preprocessing.image_size) ** 2 if self.window else 1

    @property
    def windows_each(self) -> int:
        """An epoch's windows of each image: about half its pixels, and all its objects."""
        return max(1, round(0.5 / self.window_share))

    @property
    def draws_each(self) -> int:
        """How often an epoch draws each training image, whole or as a window."""
        return self.windows_each * self.repeats

    @property
    def folder(self) -> Path | str:
        """The user's folder, or else the sample's."""
        return self.root or sample_folder(
            self.sample_scenes, self.task.labels, self.sample, self.sample_held_out
        )

    @cached_property
    def reader(self) -> DatasetReader:
        """The labels, read but not yet split. No image has been decoded for this."""
        return open_folder(self.folder, self.options)

    @cached_property
    def pixels(self) -> Pixels:
        """The decoded images. The one decoding serves both the cache and the checks."""
        (reader := self.reader).readmit(self.stored_split)
        match_range(reader.dataset, self.preprocessing.value_range)
        with contextlib.suppress(UnreadableImage), serial_blas():
            limit = int(self.cache_gb * 1e9)
            return Pixels(
                reader.usable, self.preprocessing, self.cache, limit, reader.thumbnails.decode
            )
        reader.check()  # names every such image, not only the first
        return Pixels(reader.usable, self.preprocessing)

    @cached_property
    def dataset(self) -> Dataset:
        """The samples, checked and split."""
        _ = self.pixels
        self.reader.earlier_sides, self.reader.stored_split = self.earlier_sides, self.stored_split
        dataset = self.reader.finish()
        note_small_objects(dataset, self.preprocessing.image_size, self.preprocessing.tile)
        return dataset

    @property
    def class_names(self) -> list[str]:
        """The classes that the batches' labels stand for."""
        return self._class_names or self.reader.dataset.class_names

    def photos(self, split: str) -> list[Sample]:
        """A split's samples, with their labels in the order of `class_names`."""
        return match_classes(self.dataset.subset(split), self.dataset, self.class_names)

    def examples(self, split: str) -> Sequence[Sample]:
        """What the model is shown of a split: its photos, or their tiles."""
        return tiled(self.photos(split), self.preprocessing.tile)

    def loader(
        self, split: str, device: torch.device, most: int | None = None, **training: Any
    ) -> BatchLoader:
        """This rank's share of a split, or of `most` of it: once and plain, unless `training`."""
        photos = self.photos(split)
        require(
            bool(photos),
            f"{self.dataset.root} has no {split} images. `lightning audit` shows the split.",
        )
        examples = list(tiled(evenly(photos, most or len(photos)), self.preprocessing.tile))
        return BatchLoader(
            examples * (self.draws_each if "epoch" in training else 1),
            self.pixels.to(device),
            self.batch_size,
            self.task,
            num_classes=len(self.class_names),
            rank=current_rank(),
            **training,
        )

    @cached_property
    def seed(self) -> int:
        """The run's seed. It is the first rank's, as all ranks cut up the same order."""
        return gathered(torch.initial_seed())[0]

    def resume_at(self, batch: int, validates: bool) -> None:
        """Leave out so many batches of the next epoch."""
        self._start = batch, validates

    def train_dataloader(self) -> BatchLoader:
        seed = self.seed

        def epoch() -> Epoch:
            start, self._start = self._start, (0, False)
            return Epoch((seed, self.trainer.current_epoch if self.trainer else 0), *start)

        weights = None
        if self.balance:
            weights = np.tile(balancing_weights(self.examples("train")), self.draws_each)
        return self._features_or_images(
            "train", epoch=epoch, augment=self.augment, weights=weights, window=self.window
        )

    def val_dataloader(self) -> BatchLoader:
        return self._features_or_images("val")

    def test_dataloader(self) -> BatchLoader:
        return self.loader("test", self._device)

    def predict_dataloader(self) -> Any:
        """This rank's share of the test split's samples, or else of validation's, in batches."""
        photos = self.dataset.subset("test") or self.dataset.subset("val")
        steps = in_order(len(photos), self.batch_size, current_rank())
        return iter([[photos[index] for index in step] for step in steps])

    def _features_or_images(self, split: str, **training: Any) -> BatchLoader:
        loader = self.loader(split, self._device, **training)
        return FeatureLoader(loader, self.features, split) if self.features else loader

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # it was made there

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
