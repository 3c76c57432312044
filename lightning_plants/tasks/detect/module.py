"""The LightningModule that finds objects."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from lightning_plants.core.protocols import FitsToCells
from lightning_plants.core.samples import evenly
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.datamodules.loading.map_bank import MapBank
from lightning_plants.datamodules.loading.tensor_batches import TensorBatches
from lightning_plants.datamodules.module import PlantData
from lightning_plants.models.folding import evaluating
from lightning_plants.tasks.detect import Detect
from lightning_plants.training.lightning_internals import data_loader
from lightning_plants.training.module import PlantModule
from lightning_plants.training.preflight import is_sharded

_BATCHES, _BATCH_SIZE, _CELLS = 8, 8, 256  # that a neck is fitted on; cells of each image


class Detector(PlantModule):
    """Finds and names objects with boxes, masks or points, as its head does."""

    task_class = Detect
    default_head = "yolo"

    @torch.no_grad()
    def before_first_step(self) -> None:
        """Fit a neck that does not learn, unless it came with the weights."""
        encoder = self.average.encoder
        if not isinstance(encoder.neck, FitsToCells) or "neck" in self.blueprint.carried:
            return
        encoder.to(device := self.trainer.strategy.root_device)
        with evaluating(encoder):
            batches = [
                [_some_cells(level) for level in encoder.before_neck(images.to(device)).maps]
                for images in islice(self._training_images(), _BATCHES)
            ]
        encoder.neck.fit_to_cells([torch.cat(level) for level in zip(*batches, strict=True)])
        self.model.encoder.load_state_dict(encoder.state_dict())

    def _training_images(self) -> Iterator[Tensor]:
        if data := self.data:
            examples = evenly(data.examples("train"), _BATCHES * _BATCH_SIZE)
            return (batch.images for batch in BatchLoader(examples, data.pixels, _BATCH_SIZE))
        convert = TensorBatches(self.task, self.model.preprocessing, self.model.class_names)
        return (convert(raw).images for raw in data_loader(self.trainer))

    def setup(self, stage: str) -> None:
        """Train on cached maps where nothing in the encoder learns."""
        super().setup(stage)
        data, encoder = self.data, self.model.encoder
        is_fixed = isinstance(encoder.neck, FitsToCells) and len(encoder.feature_specs) == 1
        is_fixed &= not any(parameter.requires_grad for parameter in encoder.parameters())
        is_fixed &= encoder.feature_specs[0].channels != encoder.channels  # which tells maps apart
        may_cache = stage == "fit" and not is_sharded(self.trainer)
        if data and is_fixed and may_cache and not data.window:
            data.features = {split: self._bank(data, split) for split in ("train", "val")}

    def _bank(self, data: PlantData, split: str) -> MapBank:
        augment = data.augment if split == "train" and data.augment.probs else None
        pixels = data.pixels.to(self.trainer.strategy.root_device)
        loader = BatchLoader(data.examples(split), pixels, _BATCH_SIZE, self.task, augment=augment)
        loader.hides_crowds = split == "train"
        limit = 0 if data.cache == "none" else int(data.cache_gb * 1e9)
        flips = augment.probs.get("flip", 0) if augment else 0
        return MapBank(loader, self._encode, self.model.encoder.feature_specs[0], limit, flips)

    def _encode(self, images: Tensor) -> Tensor:
        encoder = self.average.encoder
        with evaluating(encoder), self.trainer.precision_plugin.forward_context():
            return encoder(images).maps[0]

    def on_fit_start(self) -> None:
        """Compute the maps now, as a resumed run's neck has only just been loaded."""
        features = self.data.features if self.data else {}
        if any(isinstance(bank, MapBank) and bank.rows is None for bank in features.values()):
            self.remarks.append("The features do not fit under --data.cache_gb, so this is slow.")
            features.clear()


def _some_cells(maps: Tensor) -> Tensor:
    """(N, C) cells of (B, C, H, W) maps, on the CPU."""
    cells = maps.flatten(2).mT
    return cells[:, :: max(1, cells.shape[1] // _CELLS)].flatten(0, 1).float().cpu()
