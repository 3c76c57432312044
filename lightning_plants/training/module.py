"""The base of every task's LightningModule: its arguments, steps, metrics and optimiser."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor, nn
from torchmetrics import Metric

from lightning_plants.core.errors import check_range, require, unknown_name
from lightning_plants.core.losses import LossTerms, divided
from lightning_plants.core.registry import HEADS, Registry
from lightning_plants.core.structures import Batch, Targets
from lightning_plants.core.task import LOSS, Task
from lightning_plants.datamodules.loading.tensor_batches import TensorBatches, stated_classes
from lightning_plants.datamodules.module import PlantData
from lightning_plants.evaluation.losses import LossMeter
from lightning_plants.evaluation.scoring import Evaluation
from lightning_plants.inference.result_list import Results
from lightning_plants.models.folding import evaluating
from lightning_plants.models.model import Architecture
from lightning_plants.training import lightning_internals as internals
from lightning_plants.training.blueprint import Blueprint
from lightning_plants.training.callbacks.averaging import WeightEMA
from lightning_plants.training.callbacks.divergence import DivergenceGuard
from lightning_plants.training.callbacks.seeding import StepSeeding
from lightning_plants.training.callbacks.unfreezing import Unfreezing
from lightning_plants.training.fast_path.callback import FastPath
from lightning_plants.training.model_module import ModelModule, plain_settings
from lightning_plants.training.optimizer import OptimizerRecipe, clip_gradients
from lightning_plants.training.predicting import predict_batch
from lightning_plants.training.schedule import Schedule, ScheduleRecipe, epochs_for


class PlantModule(ModelModule):
    """Trains `model`, and keeps in `average` the averaged weights that are scored and saved.

    Args:
        backbone: A name from `lightning list`, timm/<name> or module:factory.
        head: A name from `lightning list`, or module:factory.
        neck: Likewise; the head's own if not given.
        backbone_options: Arguments of the backbone's factory.
        neck_options: Arguments of the neck.
        head_options: Arguments of the head.
        pretrained: true for the backbone's published weights, false for none, or their folder.
        optimizer: adamw, adam, sgd or rmsprop; or what makes one from the parameter groups, as
            module:factory or a callable.
        lr: The peak learning rate.
        weight_decay: On weight matrices and kernels only.
        momentum: SGD's momentum, or Adam's first beta.
        backbone_lr_scale: Factor on the learning rate of a pretrained backbone.
        layer_decay: A further factor for each layer before its last.
        warmup: The share of the steps over which the learning rate rises.
        averaging: The share of the steps so far that weights are averaged over; 0 for none.
        capture: Whether to replay the step from CUDA graphs on a GPU.
        weights: A run folder or model file to start from. It also names the backbone and, if it
            is of the same task, the neck and the head.
        freeze: The share of the backbone's layers, from its first, that stay as they are; true
            for all. Less than all applies only to trained weights.
        schedule: How the learning rate decays: cosine, exponential, steps, plateau or constant; or
            what makes a scheduler from the optimiser, as module:factory or a callable.
        gamma: The factor of the exponential, steps and plateau schedules.
        monitor: The validation score that chooses the saved epoch; the task's own if not given.
        compile: Whether to compile transformer blocks; by default, in long runs on a GPU.
        checkpoint_activations: Recompute transformer blocks in the backward pass, to save memory.
        length: Without --trainer.max_epochs, the epochs for 100 training images. Four times the
            images get half of them, down to a fifth.
        megapixels: With `length`: a small set gets up to three times the epochs, until the model
            has trained on this many million pixels.
        least_steps: Likewise, until it has taken this many steps on one device.
        score_training: Score this many training images with each validation too, unaugmented.
        scratch_factor: On `length`, where the backbone starts from random weights.
        metrics: Further torchmetrics by name, which are logged as val/<name> and test/<name>.
        classes: The classes' names; by default those of the training data.
        image_size: The side of the model's input, for a DataLoader; by default its images'.
    """

    task_class: ClassVar[type[Task]] = Task  # what its heads are for
    default_head: ClassVar[str] = ""
    heads: ClassVar[Registry] = HEADS
    evaluation: Evaluation  # the latest validation or test

    def __init__(
        self,
        backbone: str | None = None,
        head: str | None = None,
        neck: str | None = None,
        backbone_options: dict[str, Any] | None = None,
        neck_options: dict[str, Any] | None = None,
        head_options: dict[str, Any] | None = None,
        pretrained: bool | str = True,
        optimizer: str | OptimizerCallable = "adamw",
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
        schedule: str | LRSchedulerCallable = "cosine",
        gamma: float = 0.1,
        monitor: str | None = None,
        compile: bool | None = None,
        checkpoint_activations: bool = False,
        length: int | None = None,
        score_training: int = 0,
        scratch_factor: float = 1.0,
        megapixels: float = 0.0,
        metrics: dict[str, Metric] | None = None,
        classes: list[str] | None = None,
        image_size: int | None = None,
        least_steps: int = 0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="metrics")
        self.save_hyperparameters(plain_settings(self.hparams))
        for name in ("layer_decay", "warmup", "averaging", "freeze", "gamma"):
            check_range(f"--model.{name}", self.hparams[name], 0, 1)
        for name in ("lr", "weight_decay", "backbone_lr_scale", "score_training", "megapixels"):
            check_range(f"--model.{name}", self.hparams[name], 0)
        check_range("--model.length", length, 1)
        check_range("--model.least_steps", least_steps, 0)
        require(0 <= momentum < 1, f"--model.momentum is {momentum}. Give 0 or more, under 1.")
        require(
            0 < scratch_factor < 1000,
            f"--model.scratch_factor is {scratch_factor}. Give more than 0.",
        )
        options = backbone_options or {}, neck_options or {}, head_options or {}
        parts = Architecture(backbone or "", head or "", neck, *options)
        self.blueprint = Blueprint(
            parts, self.task_class, self.heads, self.default_head, pretrained, weights
        )
        is_pretrained = self.blueprint.is_pretrained
        self.metrics = nn.ModuleDict(dict((metrics or {}).items()))
        self.monitor = monitor or self.task.monitor
        self._sign = self._sign_of(self.monitor)
        # Random weights have nothing to protect: they learn at the full rate, and for longer.
        scales = (backbone_lr_scale, layer_decay) if is_pretrained else (1, 1)
        self.frozen_share = float(freeze) if is_pretrained or freeze == 1 else 0.0
        self.length = length and math.ceil(length * (1 if is_pretrained else scratch_factor))
        self.optimizer_recipe = OptimizerRecipe(optimizer, weight_decay, momentum, *scales)
        self._schedule_recipe = ScheduleRecipe(schedule, warmup, gamma)
        self.train_losses, self._resumed_losses = LossMeter(), LossMeter()
        self.train_metrics: dict[str, float] = {}
        self.val_metrics: dict[str, float] = {}
        self.remarks: list[str] = []  # what it decided on the way, for the user
        self._converters: dict[str, TensorBatches] = {}  # of a DataLoader's batches, by stage
        self._schedule: Schedule | None = None
        self._sets_epochs = self._has_stepped = False

    def _sign_of(self, monitor: str) -> int:
        """1 if more of a validation score is better, and -1 if less is."""
        signs = {name: score.sign for name, score in {"loss": LOSS, **self.task.scores}.items()}
        for name, metric in self.metrics.items():
            require(
                name not in signs, f"'{name}' is a score already. Rename it in --model.metrics."
            )
            signs[name] = -1 if metric.higher_is_better is False else 1
        if monitor not in signs:
            raise unknown_name("--model.monitor", monitor, signs)
        return signs[monitor]

    @property
    def score(self) -> float:
        """The latest validation's monitored score, signed so that more is better."""
        return self.val_metrics.get(self.monitor, math.nan) * self._sign

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._converters = {}
        if self._sets_epochs and self.length:
            self.trainer.fit_loop.max_epochs = self.chosen_epochs(self.data)

    def chosen_epochs(self, data: PlantData | None) -> int:
        """The epochs that `length` stands for, on this data or else on the trainer's loader."""
        assert self.length
        if data is None:
            loader: Any = internals.data_loader(self.trainer)
            return epochs_for(self.length, len(getattr(loader, "dataset", loader)))
        images = len(data.examples("train"))
        epochs, side = epochs_for(self.length, images), data.window or data.preprocessing.image_size
        for_pixels = self.hparams["megapixels"] * 1e6 / side**2
        draws = max(for_pixels, self.hparams["least_steps"] * data.batch_size)
        return min(max(epochs, round(draws / (images * data.draws_each))), 3 * epochs)

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        """Let `length` stand for the epochs, before Lightning falls back on 1,000."""
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        is_open = trainer and trainer.max_epochs is None and trainer.max_steps < 1
        self._sets_epochs = bool(is_open and self.length and trainer.state.fn == "fit")  # type: ignore[union-attr]
        if trainer and self._sets_epochs:
            trainer.fit_loop.max_epochs = self.length

    def configure_callbacks(self) -> list[Callback]:
        """Averaging, the fast path and the guards, unless the trainer has its own of a kind."""
        present = self.trainer.callbacks
        kinds = Unfreezing, WeightEMA, FastPath, StepSeeding, DivergenceGuard
        return [kind() for kind in kinds if not any(isinstance(c, kind) for c in present)]

    def finish_model(self, device: torch.device) -> None:
        """A hook to fit what depends on the final weights in `average`. Every rank calls it."""

    def write_preview(self, folder: Path, evaluation: Evaluation) -> None:
        """A hook to keep a picture of a validation in the run's folder."""

    # The optimiser.

    def configure_optimizers(self) -> Any:
        optimizer = self.optimizer_recipe.make(self.model, self.hparams["lr"])
        config, self._schedule = self._schedule_recipe.make(optimizer, self.trainer)
        if isinstance(scheduler := config["scheduler"], torch.optim.lr_scheduler.ReduceLROnPlateau):
            fits_monitor = scheduler.mode == ("max" if self._sign > 0 else "min")
            config.setdefault("monitor", f"val/{self.monitor}" if fits_monitor else "val/loss")
        return {"optimizer": optimizer, "lr_scheduler": config}

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Advance the schedule, except after the empty batch with which a run may resume."""
        if metric is not None or self._has_stepped:
            super().lr_scheduler_step(scheduler, metric)

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Clip the gradients, which Lightning will not for a fused optimiser in mixed precision."""
        if gradient_clip_val:
            scaler = getattr(self.trainer.precision_plugin, "scaler", None)
            clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm, scaler)

    # The steps.

    def forward(self, images: Tensor | list[Tensor]) -> Any:
        """Predict with the averaged weights, in each image's own pixels.

        Images are a (B, 3, H, W) tensor or a list of (3, H, W) ones: bytes, or floats from 0 to 1.
        """
        model = self.average
        batch = TensorBatches(self.task, model.preprocessing, model.class_names)(images)
        with evaluating(model):
            outputs = model.predict(batch.images, model.threshold)
        return self.task.restore(outputs, batch, model.preprocessing)

    def _converter(self) -> TensorBatches:
        """What converts the batches of the present stage's DataLoader."""
        if (stage := str(self.trainer.state.stage)) not in self._converters:
            model = self.average
            names = stated_classes(internals.active_loader(self.trainer), self.task.labels)
            self._converters[stage] = TensorBatches(
                self.task, model.preprocessing, model.class_names, names
            )
        return self._converters[stage]

    def _as_batch(self, batch: Any) -> Any:
        return batch if batch is None or isinstance(batch, Batch) else self._converter()(batch)

    def loss_terms(self, images: Tensor, targets: Targets) -> LossTerms:
        """The losses of a normalised batch. On a GPU the fast path replays this from graphs."""
        return self.model.loss_terms(images, targets)

    def training_targets(self, targets: Targets) -> Targets:
        """A hook to change the targets that are trained on."""
        return targets

    def on_train_start(self) -> None:
        self._has_stepped = False
        if not any(isinstance(callback, WeightEMA) for callback in self.trainer.callbacks):
            self.average = self.model

    def on_train_epoch_start(self) -> None:
        self.train_losses, self._resumed_losses = self._resumed_losses, LossMeter()
        self.val_metrics, self.train_metrics = {}, {}

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        images, targets, *_ = self._as_batch(batch)
        images = images.contiguous(memory_format=self._layout) if images.ndim == 4 else images
        terms = self.loss_terms(images, self.training_targets(targets))
        losses, self._has_stepped = divided(terms, across_ranks=True), True
        self.train_losses.add(losses, len(images))
        return torch.stack(list(losses.values())).sum()

    def on_train_epoch_end(self) -> None:
        self._log("train", self.train_metrics | self.train_losses.of_all_ranks().means(), "loss")

    def _log(self, prefix: str, scores: Mapping[str, float], shown: str) -> None:
        for name, value in scores.items():
            self.log(f"{prefix}/{name}", float(value), prog_bar=name == shown, sync_dist=True)

    def on_validation_epoch_start(self) -> None:
        """Begin an evaluation. Only one within `fit` may fit the threshold."""
        fits = self.trainer.state.fn == "fit"
        calibrates = fits and not self.trainer.sanity_checking
        at_full_size = not fits and bool(self.data)
        self.evaluation = Evaluation(self.average, calibrates=calibrates, at_full_size=at_full_size)

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        outputs = self.evaluation.add(batch := self._as_batch(batch))
        if self.metrics and batch is not None:
            inputs = self.task.metric_inputs(outputs, batch, self.average.preprocessing)
            for metric in self.metrics.values():
                metric.update(*inputs)  # type: ignore[operator]

    def _finish_evaluation(self) -> dict[str, float]:
        scores = self.evaluation.finish().overall()
        for name, metric in self.metrics.items():
            value = metric.compute()  # type: ignore[operator]
            metric.reset()  # type: ignore[operator]
            is_dict = isinstance(value, dict)
            parts = {f"{name}_{k}": v for k, v in value.items()} if is_dict else {name: value}
            scores |= {key: float(part) for key, part in parts.items() if part.numel() == 1}
        return scores

    def on_validation_epoch_end(self) -> None:
        scores, trainer = self._finish_evaluation(), self.trainer
        if trainer.sanity_checking:
            return
        self.val_metrics = scores
        self._log("val", scores, self.monitor)
        if trainer.state.fn != "fit":
            return
        self.average.threshold = self.evaluation.metric.threshold
        self.average.calibration = self.evaluation.metric.calibration
        if self._schedule:
            self._schedule.observe(self.score)
        if self.data and (most := self.hparams["score_training"]):
            batches = self.data.loader("train", self.device, most=most)
            self.train_metrics = (
                Evaluation(self.average, at_full_size=False).run(batches).scores.overall
            )

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        self._log("test", self._finish_evaluation(), self.monitor)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Results:
        """The results that `lp.load(...).predict` would give for a batch's photos."""
        return predict_batch(self.average, batch, None if self.data else self._converter())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["epoch_losses"] = self.train_losses.of_all_ranks().state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self.trainer.is_global_zero and internals.position_of(checkpoint).batch:
            self._resumed_losses.add_means(*checkpoint["epoch_losses"])
