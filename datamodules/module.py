"""The DataModule that reads a folder as it is."""

import contextlib
import dataclasses
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch import LightningDataModule

from lightning_plants.core.distributed import gathered, own_rank
from lightning_plants.core.errors import require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import PRETRAIN, Dataset, Sample
from lightning_plants.core.tiles import checked_side
from lightning_plants.datamodules.augment.pipeline import Augment
from lightning_plants.datamodules.feature_loader import FeatureLoader, Views
from lightning_plants.datamodules.loader import BatchLoader
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.order import balancing_weights
from lightning_plants.datamodules.pixels import Pixels, Place
from lightning_plants.datamodules.pretraining import open_folder
from lightning_plants.datamodules.reading import Reading
from lightning_plants.datamodules.synthetic.sample import Subject, sample_folder
from lightning_plants.datamodules.synthetic.scenes import CLASS_NAMES
from lightning_plants.datamodules.tiling import note_small_objects, tiled

MAX_IMAGE_SIZE = 4096
_CROP = 224 / 256


class PlantData(LightningDataModule):
    """Images and labels from one folder.

    Args:
        root: The folder, as the labelling tool saved it. Without one, the synthetic sample.
        image_size: The side of the square that photos are letterboxed into.
        batch_size: Images in a step, on each device.
        augment: Names of the augmentations for training.
        augment_chances: The share of images that an augmentation applies to; a half if not given.
        resize: letterbox keeps a photo's shape; stretch fills the square; crop, for whole-image
            tasks, takes the middle 7/8 of its short side.
        enhancer: unsharp, laplace, sobel, high_boost or hsv_v. It is saved with the model.
        format: The label format, where the folder holds several.
        group_by: A regex whose match in an image's path names its group; none for no name groups.
        split_file: A YAML or JSON file that lists each split's images.
        split_shares: Train, val and test shares of a split that has to be made; 70, 15, 15.
        split_seed: Seeds such a split. It is apart from the training seed.
        class_column: The CSV column that holds the class.
        masks: The folder of mask images, where there are several.
        mask_classes: Each class's colour or value in the masks, the background first.
        mask_foreground: white or black, in black-and-white masks.
        cache: Where decoded images are kept: auto, device, disk or none.
        cache_gb: The size that the disk caches of all runs stay under.
        sample_scenes: Training scenes in the synthetic sample.
        balance: Whether to show every class equally often in training.
        black_outside: A format in the folder whose outlines are kept; the rest is painted black.
        sample: What the synthetic sample shows: plants on soil, or a green wall.
        tile: Cut photos into overlapping squares of this side, for small objects. It is saved
            with the model.
    """

    def __init__(
        self,
        root: str | None = None,
        image_size: int = 224,
        batch_size: int = 32,
        augment: list[str] | None = None,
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
        cache_gb: float = 50.0,
        sample_scenes: int = 1024,
        balance: bool = False,
        black_outside: str | None = None,
        sample: Subject | None = None,
        tile: int | None = None,
    ) -> None:
        super().__init__()
        require(
            32 <= image_size <= MAX_IMAGE_SIZE,
            f"--data.image_size is {image_size}. Give 32 to {MAX_IMAGE_SIZE}.",
        )
        require(batch_size > 0, f"--data.batch_size is {batch_size}. Give at least 1.")
        require(sample_scenes > 0, f"--data.sample_scenes is {sample_scenes}. Give at least 1.")
        require(root != "", "--data.root is empty. Give a folder, or leave it out for the sample.")
        self.root, self.batch_size = root, batch_size
        self.preprocessing = Preprocessing(
            image_size,
            resize == "stretch",
            enhancer,
            crop=_CROP if resize == "crop" else None,
            tile=checked_side(tile, "--data.tile"),
        )
        self.augment = Augment(augment or (), augment_chances, image_size)
        self.balance, self.sample = balance, sample or "plants"
        self.features: dict[str, Views] = {}  # by split, where a probe has no need of images
        self.cache, self.cache_gb, self.sample_scenes = cache, cache_gb, sample_scenes
        self.options = Options(
            format=format,
            group_by=group_by,
            split_file=split_file,
            split_shares=split_shares,
            split_seed=split_seed,
            class_column=class_column,
            masks=masks,
            mask_classes=mask_classes,
            mask_foreground=mask_foreground,
            black_outside=black_outside,
        )

    def set_task(self, task: str) -> None:
        """Say what the labels are needed for, before the folder is read."""
        require(
            not self.preprocessing.crop or task in ("classify", PRETRAIN),
            "--data.resize crop would cut labelled objects off. Use letterbox or stretch.",
        )
        require(
            not (self.preprocessing.crop and self.options.black_outside),
            "--data.black_outside needs whole photos. Use --data.resize letterbox or stretch.",
        )
        require(
            not self.preprocessing.tile or task not in ("classify", PRETRAIN),
            "--data.tile is for boxes and masks: a tile need not show what names its photo.",
        )
        self.options = dataclasses.replace(self.options, task=task)

    @property
    def folder(self) -> Path | str:
        """The user's, or else the sample's."""
        return self.root or sample_folder(self.sample_scenes, self.options.task, self.sample)

    @property
    def sample_classes(self) -> int:
        """How many classes the sample has for the task."""
        task = self.options.task
        plants = len(CLASS_NAMES) if self.sample == "plants" else 1 + (task == "classify")
        return plants + (task == "semantic")

    @cached_property
    def reading(self) -> Reading:
        """The labels, read but not yet split. No image has been decoded for this."""
        return open_folder(self.folder, self.options)

    @cached_property
    def pixels(self) -> Pixels:
        """The decoded images. The one decoding serves both the cache and the checks."""
        reading = self.reading
        with contextlib.suppress(UnreadableImage):
            limit = int(self.cache_gb * 1e9)
            return Pixels(
                reading.usable, self.preprocessing, self.cache, limit, reading.facts.decode
            )
        reading.check()  # names every such image, not only the first
        return Pixels(reading.usable, self.preprocessing)

    @cached_property
    def dataset(self) -> Dataset:
        """The samples, checked and split."""
        _ = self.pixels
        dataset = self.reading.finish()
        note_small_objects(dataset, self.preprocessing.image_size, self.preprocessing.tile)
        return dataset

    def examples(self, split: str) -> Sequence[Sample]:
        """What the model is shown of a split: its photos, or their tiles."""
        return tiled(self.dataset.subset(split), self.preprocessing.tile)

    def loader(self, split: str, device: torch.device, **training: Any) -> BatchLoader:
        """This rank's share of a split: each image once and unchanged, unless it is `training`."""
        dataset = self.dataset
        return BatchLoader(
            self.examples(split),
            self.pixels.to(device),
            self.batch_size,
            dataset.task,
            num_classes=len(dataset.class_names),
            rank=own_rank(),
            **training,
        )

    def train_dataloader(self) -> BatchLoader:
        run_seed = gathered(torch.initial_seed())[0]  # all ranks cut up the same order

        def seed() -> tuple[int, int]:
            return run_seed, self.trainer.current_epoch if self.trainer else 0

        weights = balancing_weights(self.examples("train")) if self.balance else None
        return self._stepped("train", seed=seed, augment=self.augment, weights=weights)

    def val_dataloader(self) -> BatchLoader:
        return self._stepped("val")

    def _stepped(self, split: str, **training: Any) -> BatchLoader:
        loader = self.loader(split, self._device, **training)
        return FeatureLoader(loader, self.features[split]) if self.features else loader

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # it was made there

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
