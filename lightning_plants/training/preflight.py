"""What is checked before a model trains on a folder. The quick checks come before any decoding."""

import math
from contextlib import ExitStack

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import nn

from lightning_plants.core.errors import require
from lightning_plants.core.protocols import MayBeStatic, has_fixed_size
from lightning_plants.datamodules.loading.pixels import is_resident
from lightning_plants.datamodules.loading.tiling import tiled
from lightning_plants.datamodules.module import PlantData
from lightning_plants.models.model import Model
from lightning_plants.training.fast_path.blocks import recompute_activations
from lightning_plants.training.memory import check_batch_fits

_MIXED = 4  # images in a mosaic


def is_sharded(trainer: Trainer) -> bool:
    """Whether the trainer uses FSDP."""
    return isinstance(trainer.strategy, ModelParallelStrategy)


def _held_on_a_gpu(
    model: Model, data: PlantData, examples: int, device: torch.device
) -> dict[str, int]:
    """The loss graphs, one for each number of slots that can occur; and the resident images."""
    is_dense = model.task.labels.takes_windows and isinstance(model.head, MayBeStatic)
    most = _MIXED * max(len(sample.labels) for sample in data.reader.usable)
    graphs = max(1, most.bit_length() - 2) if is_dense and model.head.static else 0
    size = examples * math.prod(model.preprocessing.canvas_bytes)
    return {"loss_graphs": graphs, "resident": size * is_resident(size, data.cache, device)}


def check_trainable(model: Model, data: PlantData, trainer: Trainer, recomputes: bool) -> None:
    """Refuse batches that the model cannot take, and splits that it cannot learn from."""
    encoder, size = model.encoder, data.preprocessing.image_size
    if data.window and (has_fixed_size(encoder.backbone) or data.window % encoder.size_multiple):
        data.turn_off_windows()
    examples = len(tiled(data.reader.usable, data.preprocessing.tile))
    batch_size = min(data.batch_size, math.ceil(examples / trainer.world_size))
    if any(isinstance(layer, nn.BatchNorm2d) and layer.training for layer in model.modules()):
        require(
            batch_size > 1 or size > max(encoder.size_multiple, encoder.feature_specs[-1].stride),
            "BatchNorm cannot train on one cell. Raise --data.batch_size or --data.image_size.",
        )
    device = trainer.strategy.root_device
    with ExitStack() as undo:
        if recomputes:
            recompute_activations(model, undo)
        check_batch_fits(
            model,
            batch_size,
            data.window or size,
            device,
            mixed="16" in trainer.precision,
            sharers=1 if device.type == "cuda" else trainer.num_devices,
            shards=trainer.world_size if is_sharded(trainer) else 1,
            **_held_on_a_gpu(model, data, examples, device) if device.type == "cuda" else {},
        )
    dataset = data.dataset
    require(
        bool(dataset.subset("train")),
        f"{dataset.root} has no training images: its folders and files are named for "
        "validation or test, or hold the same pictures. `lightning audit` shows the split.",
    )
    model.task.check_labels(dataset)
    require(
        bool(dataset.subset("val")),
        f"{dataset.root} has too few unrelated images to hold any out for validation. "
        "Add images; `lightning audit` shows the groups.",
    )
