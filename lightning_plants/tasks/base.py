"""What every task shares: building the model, the steps and the optimiser."""

import copy
import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import Tensor, nn

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.losses import LossTerms, divided
from lightning_plants.core.registry import BACKBONES
from lightning_plants.core.structures import Batch, Targets
from lightning_plants.core.system.distributed import gathered, own_rank
from lightning_plants.core.system.hardware import training_layout
from lightning_plants.datamodules.loading.tiling import tiled
from lightning_plants.datamodules.module import PlantData
from lightning_plants.evaluation.scorer import LossMeter, Scorer
from lightning_plants.evaluation.scores import ERRORS
from lightning_plants.evaluation.scoring import SCORERS
from lightning_plants.models.file import ModelFile
from lightning_plants.models.folding import fold_fixed_norms
from lightning_plants.models.model import Architecture, Model, task_of
from lightning_plants.models.transfer import carry_weights, with_backbone_of
from lightning_plants.training.callbacks.averaging import ShardedAverage, WeightAverage
from lightning_plants.training.earlier_run import mark_seen_images
from lightning_plants.training.fast_path import blocks
from lightning_plants.training.fast_path.capture import CapturedLoss, own_gradients
from lightning_plants.training.fast_path.depthwise import speed_up_depthwise
from lightning_plants.training.memory import check_batch_fits
from lightning_plants.training.optimizer import (
    OptimizerName,
    backbone_scales,
    clip_gradients,
    freeze_first,
    make_optimizer,
)
from lightning_plants.training.position import position_of
from lightning_plants.training.schedule import Schedule, ScheduleName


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
        weights: A run folder or model file to start from. It also names the backbone.
        freeze: The share of the backbone's layers, from its first, that stay as they are; true
            for all. Less than all applies only to trained weights.
        schedule: How the learning rate decays: cosine, exponential, steps, plateau or constant.
        gamma: The factor of the exponential, steps and plateau schedules.
        monitor: The validation score that chooses the saved epoch; the task's own if not given.
        compile: Whether to compile transformer blocks; by default, in long runs on a GPU.
        checkpoint_activations: Recompute transformer blocks in the backward pass, to save memory.
        length: Without --trainer.max_epochs, the epochs for 100 training images. Four times the
            images get half of them, down to a fifth.
        score_training: Score this many training images with each validation too, unaugmented.
        scratch_factor: On `length`, where the backbone starts from random weights.
    """

    kinds: ClassVar[tuple[str, ...]]  # what its heads are for
    default_head: ClassVar[str]
    model_class: ClassVar[type[Model]] = Model
    model: Model
    average: Model
    scorer: Scorer[Any]  # of the latest validation

    def __init__(
        self,
        backbone: str | None = None,
        head: str | None = None,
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
        weights: str | None = None,
        freeze: bool | float = False,
        schedule: ScheduleName = "cosine",
        gamma: float = 0.1,
        monitor: str | None = None,
        compile: bool | None = None,
        checkpoint_activations: bool = False,
        length: int | None = None,
        score_training: int = 0,
        scratch_factor: float = 1.0,
    ) -> None:
        super().__init__()
        shares = {"layer_decay": layer_decay, "warmup": warmup, "averaging": averaging}
        for name, value in (shares | {"freeze": freeze, "gamma": gamma}).items():
            require(0 <= value <= 1, f"--model.{name} is {value}. Give 0 to 1.")
        rates = {"lr": lr, "weight_decay": weight_decay, "backbone_lr_scale": backbone_lr_scale}
        for name, value in rates.items():
            require(0 <= value < math.inf, f"--model.{name} is {value}. Give 0 or more.")
        require(0 <= momentum < 1, f"--model.momentum is {momentum}. Give 0 or more, under 1.")
        require(bool(backbone or weights), "Name a --model.backbone, or give --model.weights.")
        require(length is None or length > 0, f"--model.length is {length}. Give 1 or more.")
        require(score_training >= 0, f"--model.score_training is {score_training}. Give 0 or more.")
        self.length, self.score_training = length, score_training
        options = backbone_options or {}, neck_options or {}, head_options or {}
        self.architecture = Architecture(backbone or "", head or self.default_head, neck, *options)
        self.earlier = None if weights is None else ModelFile.read(weights)
        if self.earlier:
            self.architecture = with_backbone_of(self.earlier, self.architecture)
        self.kind = self._kind_of(self.architecture.head)
        scorer = SCORERS[self.kind]
        self.monitor, self.headline = monitor or scorer.monitor, scorer.headline
        if self.monitor not in (choices := {"loss", *scorer.choosable}):
            raise unknown_name("--model.monitor", self.monitor, choices)
        self.pretrained, self.capture = False if self.earlier else pretrained, capture
        self.averaging, self.frozen_share = averaging, float(freeze)
        self._compile, self._recompute = compile, checkpoint_activations
        self._make_schedule = partial(Schedule, schedule, warmup=warmup, gamma=gamma)
        self._make_optimizer = partial(
            make_optimizer, name=optimizer, lr=lr, weight_decay=weight_decay, momentum=momentum
        )
        self.weights_origin = "weights as its factory makes them"
        loads = BACKBONES.takes(self.architecture.backbone, "pretrained")
        if loads:
            origins = {True: "pretrained", False: "from scratch"}
            self.weights_origin = origins.get(pretrained, f"weights from {pretrained}")  # type: ignore[arg-type]
        # Random weights have nothing to protect, and learn at the full rate.
        self.is_pretrained = bool(self.earlier or (loads and pretrained))
        self._backbone_rates = (backbone_lr_scale, layer_decay) if self.is_pretrained else (1, 1)
        require(
            0 < scratch_factor < 1000,
            f"--model.scratch_factor is {scratch_factor}. Give more than 0.",
        )
        if length and not self.is_pretrained:
            self.length = math.ceil(length * scratch_factor)
        if not self.is_pretrained and self.frozen_share < 1:
            self.frozen_share = 0.0
        self.train_losses, self._resumed_losses = LossMeter(), LossMeter()
        self.train_metrics: dict[str, float] = {}
        self.val_metrics: dict[str, float] = {}
        self.carried: list[str] = []  # the parts that `weights` gave
        self.remarks: list[str] = []  # what it decided on the way, for the user
        self._published, self._sharded = True, False

    def _kind_of(self, head: str) -> str:
        kind = task_of(self.model_class.heads.find(head))
        require(
            kind in self.kinds,
            f"The head '{head}' is for the task '{kind}', not for a {type(self).__name__}. "
            f"Use -c {kind} --model.head {head}, or --model.head {self.default_head}.",
        )
        return kind

    @property
    def score(self) -> float:
        """The latest validation's monitored score, signed so that more is better."""
        return self.val_metrics[self.monitor] * (-1 if self.monitor in ERRORS else 1)

    def build(self, trainer: Trainer, data: PlantData) -> None:
        """Make the model for this data. What can be refused quickly is, before any decoding."""
        device, self._sharded = trainer.strategy.root_device, _is_fsdp(trainer)
        data.set_task(self.kind)
        reading = data.reader
        names = reading.dataset.class_names
        model = self.model_class(self.architecture, names, data.preprocessing, self.pretrained)
        is_fixed = getattr(model.encoder.backbone, "fixed_size", False)
        if data.window and (is_fixed or data.window % model.encoder.size_multiple):
            require(data.asked_window == "auto", "This backbone cannot take that --data.window.")
            data.window = None
        if self.earlier:
            self.carried = carry_weights(self.earlier, model)
            self.weights_origin = f"{' and '.join(self.carried)} from {self.earlier.path}"
        average = copy.deepcopy(model).requires_grad_(False)
        freeze_first(model.encoder.backbone, self.frozen_share)
        if self._recompute:
            blocks.recompute_activations(model)
        most = len(tiled(reading.usable, data.preprocessing.tile))
        batch_size = min(data.batch_size, math.ceil(most / trainer.world_size))
        if any(isinstance(layer, nn.BatchNorm2d) and layer.training for layer in model.modules()):
            coarsest = max(model.encoder.size_multiple, model.encoder.feature_specs[-1].stride)
            require(
                batch_size > 1 or data.preprocessing.image_size > coarsest,
                "BatchNorm cannot train on one cell. Raise --data.batch_size or --data.image_size.",
            )
        check_batch_fits(
            model,
            batch_size,
            data.window or data.preprocessing.image_size,
            device,
            mixed="16" in trainer.precision,
            sharers=1 if device.type == "cuda" else trainer.num_devices,
            shards=trainer.world_size if self._sharded else 1,
        )
        require(
            bool(data.dataset.subset("train")),
            f"{data.dataset.root} has no training images: its folders and files are named for "
            "validation or test, or hold the same pictures. `lightning audit` shows the split.",
        )
        if self.earlier:
            mark_seen_images(self.earlier.path, data.dataset)
        self.fit_to_data(model, data)
        require(
            bool(data.dataset.subset("val")),
            f"{data.dataset.root} has too few unrelated images to hold any out for validation. "
            "Add images; `lightning audit` shows the groups.",
        )
        average.load_state_dict(model.state_dict())
        layout = training_layout(model, device.type)
        self.model, self.average = (one.to(memory_format=layout) for one in (model, average))

    def fit_to_data(self, model: Model, data: PlantData) -> None:
        """Check the labels, and set what a model takes from them before the first step."""

    def setup(self, stage: str) -> None:
        if not hasattr(self, "model"):
            self.build(self.trainer, self.data)

    @property
    def data(self) -> PlantData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def configure_model(self) -> None:
        if self._sharded and not hasattr(self.model, "unshard"):
            blocks.shard(self.model, self.device_mesh["data_parallel"])  # type: ignore[index]

    def configure_optimizers(self) -> Any:
        scales = backbone_scales(self.model.encoder.backbone, *self._backbone_rates)
        optimizer = self._make_optimizer(self.model, scales=scales)
        trainer, steps = self.trainer, int(self.trainer.estimated_stepping_batches)
        if trainer.train_dataloader is None:
            trainer.fit_loop.setup_data()
        epoch_steps = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        self._schedule = self._make_schedule(steps, max(1, epoch_steps))
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, self._schedule)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Not for the empty batch with which a run resumes."""
        if scheduler.last_epoch < self.global_step:
            scheduler.step()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["epoch_losses"] = self.train_losses.of_all_ranks().state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.trainer.is_global_zero and position_of(checkpoint).batch:
            self._resumed_losses.add_means(*checkpoint["epoch_losses"])

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Lightning refuses to clip for a fused optimiser under mixed precision."""
        if gradient_clip_val:
            scaler = getattr(self.trainer.precision_plugin, "scaler", None)
            clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm, scaler)

    def stepped(self, model: Model) -> Model:
        """The live or the averaged model, as the batches are to be put through it."""
        return model

    def on_train_start(self) -> None:
        require(
            len(set(gathered(self.global_step))) == 1,
            "Not every node sees the checkpoint. Keep the run folder on a disk that they share.",
        )
        model, compiles = self.stepped(self.model), self._compile
        if compiles is None and self.device.type == "cuda":
            steps = self._schedule.steps * self.trainer.accumulate_grad_batches
            compiles = blocks.repays_compiling(model, steps * self.data.batch_size)
        if self.frozen_share and not self._sharded:
            blank = torch.randn(
                1,
                3,
                *[self.data.window or self.model.preprocessing.image_size] * 2,
                device=self.device,
            )
            backbone = self.model.encoder.backbone
            fold_fixed_norms(backbone, lambda: backbone(blank).pooled)
        if self.device.type == "cpu":
            speed_up_depthwise(model)
        if compiles:
            blocks.compile_blocks(model)
        # A graph can hold no exchange between ranks, and no pass that is run anew.
        talks = self._sharded or any(isinstance(m, nn.SyncBatchNorm) for m in model.modules())
        self._captured = self.capture and self.device.type == "cuda"
        self._captured &= not (talks or self._recompute)
        self._loss: Callable[[Tensor, Targets], LossTerms] = (
            CapturedLoss(model) if self._captured else model.loss_terms
        )
        self._layout = training_layout(self.model, self.device.type)
        averager = ShardedAverage if self._sharded else WeightAverage
        self._averager = averager(self.model, self.average, self.averaging)

    def on_train_epoch_start(self) -> None:
        self.train_losses, self._resumed_losses = self._resumed_losses, LossMeter()
        self.val_metrics, self.train_metrics = {}, {}

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Masks, dropout and sampling depend on the step and rank alone, so a run can resume."""
        place = self.data.seed, own_rank().number, self.current_epoch, batch_idx
        torch.default_generator.manual_seed(seed := zlib.crc32(repr(place).encode()))
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        images = batch.images
        images = images.contiguous(memory_format=self._layout) if images.ndim == 4 else images
        losses = divided(self._loss(images, batch.targets), across_ranks=True)
        self.train_losses.add(losses, len(images))
        return torch.stack(list(losses.values())).sum()

    def on_after_backward(self) -> None:
        if self._captured and self.trainer.accumulate_grad_batches > 1:
            own_gradients(self.model)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self._averager.update(self.global_step)
        self._published = False

    def on_train_batch_end(self, *_: Any) -> None:
        if self.trainer.is_last_batch:  # an epoch's checkpoint holds the average
            self.publish_average()

    def on_train_end(self) -> None:
        self.publish_average()

    def publish_average(self) -> None:
        """Make `average` whole and up to date. Every rank must call it."""
        if not self._published:
            self._averager.publish()
            self._published = True

    def on_validation_model_eval(self) -> None:
        self.publish_average()
        if self._sharded:
            with torch.inference_mode(False):
                self.average.to(self.device)
        super().on_validation_model_eval()

    def on_validation_epoch_start(self) -> None:
        self.scorer = SCORERS[self.kind](self.stepped(self.average), self.trainer.val_dataloaders)  # type: ignore[arg-type]

    def validation_step(self, batch: Batch | None, batch_idx: int) -> None:
        self.scorer.add(batch)

    def on_validation_epoch_end(self) -> None:
        """Keep an epoch's scores, and offer them to callbacks such as EarlyStopping."""
        self.scorer.finish()
        if self.trainer.sanity_checking:
            return
        self.average.threshold = self.scorer.scores.best_threshold or self.average.threshold
        self.val_metrics = self.scorer.overall()
        self.log_dict({f"val/{k}": value for k, value in self.val_metrics.items()}, logger=False)
        if hasattr(self, "_schedule"):
            self._schedule.observe(self.score)
        if self.score_training:
            loader = self.data.loader("train", self.device, most=self.score_training)
            self.train_metrics = SCORERS[self.kind](self.average, loader).run().scores.overall

    def on_validation_end(self) -> None:
        if self._sharded:
            with torch.inference_mode(False):
                self.average.cpu()


def _is_fsdp(trainer: Trainer) -> bool:
    return isinstance(trainer.strategy, ModelParallelStrategy)
