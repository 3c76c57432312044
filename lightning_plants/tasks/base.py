"""What every task shares: building the model, the training step and the optimiser."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from lightning_plants.core.errors import require
from lightning_plants.core.hardware import training_layout
from lightning_plants.core.registry import BACKBONES
from lightning_plants.core.structures import Batch, Targets
from lightning_plants.datamodules.module import PlantData
from lightning_plants.evaluation.scoring import LossMeter
from lightning_plants.models import Architecture, Model
from lightning_plants.training.averaging import WeightAverage
from lightning_plants.training.capture import CapturedLoss, own_gradients
from lightning_plants.training.memory import check_batch_fits
from lightning_plants.training.optimizer import (
    OptimizerName,
    backbone_scales,
    make_optimizer,
    warmup_cosine,
)


class Task(LightningModule):
    """Trains `model`, and keeps in `average` the averaged weights that are scored and saved.

    Args:
        backbone: A name from `lightning list`, timm/<name> or module:factory.
        head: A name from `lightning list`, or module:factory.
        neck: Likewise; the head's own if not given.
        backbone_options: Arguments of the backbone's factory.
        neck_options: Arguments of the neck.
        head_options: Arguments of the head.
        pretrained: true for the backbone's published weights, false for none, or their folder.
        optimizer: adamw, adam, sgd or rmsprop.
        lr: The peak learning rate.
        weight_decay: On weight matrices and kernels only.
        momentum: SGD's momentum, or Adam's first beta.
        backbone_lr_scale: Factor on the learning rate of a pretrained backbone.
        layer_decay: A further factor for each layer before its last.
        warmup: The share of the steps over which the learning rate rises.
        averaging: The share of the steps so far that weights are averaged over; 0 for none.
        capture: Whether to replay the step from CUDA graphs on a GPU.
    """

    kind: ClassVar[str]  # the labels that it needs of a folder
    monitor: ClassVar[str]  # the validation score that chooses the saved model
    headline: ClassVar[tuple[str, ...]]  # the scores that each epoch's line shows
    model: Model
    average: Model

    def __init__(
        self,
        backbone: str,
        head: str,
        neck: str | None = None,
        backbone_options: dict[str, Any] | None = None,
        neck_options: dict[str, Any] | None = None,
        head_options: dict[str, Any] | None = None,
        pretrained: bool | str = True,
        optimizer: OptimizerName = "adamw",
        lr: float = 1e-3,
        weight_decay: float = 0.05,
        momentum: float = 0.9,
        backbone_lr_scale: float = 1.0,
        layer_decay: float = 1.0,
        warmup: float = 0.05,
        averaging: float = 0.05,
        capture: bool = True,
    ) -> None:
        super().__init__()
        shares = {"layer_decay": layer_decay, "warmup": warmup, "averaging": averaging}
        for name, value in shares.items():
            require(0 <= value <= 1, f"--model.{name} is {value}. Give 0 to 1.")
        rates = {"lr": lr, "weight_decay": weight_decay, "backbone_lr_scale": backbone_lr_scale}
        for name, value in rates.items():
            require(0 <= value < math.inf, f"--model.{name} is {value}. Give 0 or more.")
        require(0 <= momentum < 1, f"--model.momentum is {momentum}. Give 0 or more, under 1.")
        self.architecture = Architecture(
            backbone, head, neck, backbone_options or {}, neck_options or {}, head_options or {}
        )
        self.pretrained, self.capture = pretrained, capture
        self.warmup, self.averaging = warmup, averaging
        self._make_optimizer = partial(
            make_optimizer, name=optimizer, lr=lr, weight_decay=weight_decay, momentum=momentum
        )
        # Random weights have nothing to protect, and learn at the full rate.
        protect = pretrained and BACKBONES.takes(backbone, "pretrained")
        self._backbone_rates = (backbone_lr_scale, layer_decay) if protect else (1.0, 1.0)
        self.train_losses = LossMeter()
        self.val_metrics: dict[str, float] = {}

    @property
    def weights_origin(self) -> str:
        """Where the backbone's first weights come from, in words."""
        if not BACKBONES.takes(self.architecture.backbone, "pretrained"):
            return "weights as its factory makes them"
        if isinstance(self.pretrained, str):
            return f"weights from {self.pretrained}"
        return "pretrained" if self.pretrained else "from scratch"

    def build(self, trainer: Trainer, data: PlantData) -> None:
        """Make the model for this data. What can be refused quickly is, before any decoding."""
        require(
            trainer.world_size == 1,
            "Training on several devices is not supported. Use --trainer.devices 1.",
        )
        device, mixed = trainer.strategy.root_device, "16" in trainer.precision
        data.set_task(self.kind)
        reading = data.reading
        class_names = reading.dataset.class_names
        model = Model(self.architecture, class_names, data.preprocessing, self.pretrained)
        batch_size = min(data.batch_size, len(reading.usable))
        require(
            batch_size > 1 or data.preprocessing.image_size > model.encoder.size_multiple,
            "BatchNorm cannot train on one cell. Raise --data.batch_size or --data.image_size.",
        )
        check_batch_fits(model, batch_size, device, mixed)
        self.fit_to_data(model, data)
        self.model = model.to(memory_format=training_layout(device.type))
        self.average = copy.deepcopy(self.model).requires_grad_(False)

    def fit_to_data(self, model: Model, data: PlantData) -> None:
        """Set what a model takes from its training data before the first step."""

    def setup(self, stage: str) -> None:
        if not hasattr(self, "model"):
            self.build(self.trainer, self.trainer.datamodule)  # type: ignore[attr-defined]

    def configure_optimizers(self) -> Any:
        scales = backbone_scales(self.model.encoder.backbone, *self._backbone_rates)
        optimizer = self._make_optimizer(self.model, scales=scales)
        steps = int(self.trainer.estimated_stepping_batches)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: warmup_cosine(step, steps, self.warmup)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Lightning refuses to clip for a fused optimiser under mixed precision."""
        if not gradient_clip_val:
            return
        # A fused optimiser undoes fp16's loss scaling itself, so these gradients still carry it.
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler is not None and optimizer.defaults.get("fused"):
            gradient_clip_val *= scaler.get_scale()
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        if gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(parameters, gradient_clip_val)
        else:
            torch.nn.utils.clip_grad_norm_(parameters, gradient_clip_val)

    def on_train_start(self) -> None:
        self._captured = self.capture and self.device.type == "cuda"
        self._loss: Callable[[Tensor, Targets], dict[str, Tensor]] = (
            CapturedLoss(self.model) if self._captured else self.model.loss
        )
        self._layout = training_layout(self.device.type)
        self._averager = WeightAverage(self.model, self.average, self.averaging)

    def on_train_epoch_start(self) -> None:
        self.train_losses, self.val_metrics = LossMeter(), {}

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        losses = self._loss(batch.images.contiguous(memory_format=self._layout), batch.targets)
        self.train_losses.add(losses, len(batch.images))
        return torch.stack(list(losses.values())).sum()

    def on_after_backward(self) -> None:
        if self._captured and self.trainer.accumulate_grad_batches > 1:
            own_gradients(self.model)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self._averager.update(self.global_step)

    def record_validation(self, metrics: dict[str, float]) -> None:
        """Keep an epoch's scores, and offer them to callbacks such as EarlyStopping."""
        if not self.trainer.sanity_checking:
            self.val_metrics = metrics
            self.log_dict({f"val/{name}": value for name, value in metrics.items()}, logger=False)
