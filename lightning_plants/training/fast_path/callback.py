"""The callback that puts a module on the fast path for the time of its training."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from lightning.pytorch import Callback, Trainer
from torch import nn

from lightning_plants.models.folding import fold_fixed_norms, shadowing
from lightning_plants.training.callbacks.unfreezing import FrozenWatch
from lightning_plants.training.fast_path import blocks
from lightning_plants.training.fast_path.capture import CapturedLoss, detach_gradients
from lightning_plants.training.fast_path.depthwise import speed_up_depthwise
from lightning_plants.training.preflight import is_sharded

if TYPE_CHECKING:
    from lightning_plants.training.module import PlantModule


class FastPath(Callback):
    """Folds frozen BatchNorms, swaps in faster kernels, compiles blocks and captures the step.

    All of it is undone when training ends, and done anew when layers are frozen or unfrozen. The
    module's `capture`, `compile` and `checkpoint_activations` are its settings.

    Args:
        fold: Whether to fold frozen BatchNorms into their convolutions.
        depthwise: Whether to use this package's gradients of depthwise convolutions on the CPU.
    """

    def __init__(self, fold: bool = True, depthwise: bool = True) -> None:
        self.fold, self.depthwise = fold, depthwise
        self._undo, self._is_captured = ExitStack(), False

    def on_train_start(self, trainer: Trainer, module: PlantModule) -> None:
        self._undo.close()
        model, data, settings, undo = module.model, module.data, module.hparams, self._undo
        self._watch, on_gpu = FrozenWatch(model), module.device.type == "cuda"
        runs_backbone, compiles = not (data and data.features), settings["compile"]
        if compiles is None and on_gpu and data:
            steps = trainer.estimated_stepping_batches * trainer.accumulate_grad_batches
            compiles = blocks.repays_compiling(model, int(steps) * data.batch_size)
        if settings["checkpoint_activations"]:
            blocks.recompute_activations(model, undo)
        if self.fold and runs_backbone and not is_sharded(trainer):
            size = (data and data.window) or model.preprocessing.image_size
            fold_fixed_norms(model.encoder.backbone, size, undo, model.preprocessing.channels)
        if self.depthwise and module.device.type == "cpu":
            speed_up_depthwise(model, undo)
        if compiles and runs_backbone:
            blocks.compile_blocks(model, undo)
        # A graph can hold no exchange between ranks, and no pass that is run anew.
        syncs = is_sharded(trainer) or any(isinstance(m, nn.SyncBatchNorm) for m in model.modules())
        self._is_captured = settings["capture"] and on_gpu
        self._is_captured &= not (syncs or settings["checkpoint_activations"])
        if self._is_captured:
            undo.enter_context(shadowing(module, "loss_terms", CapturedLoss(model)))

    def on_train_batch_start(self, trainer: Trainer, module: PlantModule, *_: Any) -> None:
        if self._watch.has_changed():
            self.on_train_start(trainer, module)

    def on_after_backward(self, trainer: Trainer, module: PlantModule) -> None:
        if self._is_captured and trainer.accumulate_grad_batches > 1:
            detach_gradients(module.model)

    def on_train_end(self, *_: Any) -> None:
        self._undo.close()

    on_exception = on_train_end
