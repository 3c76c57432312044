"""The Trainer of a run: the user's settings, and the fastest safe choice where there is none."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.system.hardware import default_device, has_bf16
from lightning_plants.runs.training.devices import as_list, engine
from lightning_plants.runs.training.settings import Settings
from lightning_plants.training.callbacks.checkpoints import AtomicCheckpointIO

# Lightning's remarks on choices that this package has made on purpose.
_REMARKS = (
    ".*LeafSpec.*",
    ".*log_every_n_steps.*",
    ".*module.* in eval mode.*",
    ".*not supported by the model summary.*",
    ".*`srun` command is available.*",
    "GPU available but not used.*",
    "train_dataloader yielded None.*",  # to resume with a validation
    ".*AccumulateGrad node's stream.*",  # DDP is built on a side stream
    ".*callbacks used to create the checkpoint need to be added.*",
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hold back Lightning's notices within the block."""
    loggers = map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))
    with warnings.catch_warnings(), ExitStack() as undo:
        for logger in loggers:
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        for remark in _REMARKS:
            warnings.filterwarnings("ignore", remark)
        yield


def trainer_choices(settings: Settings) -> dict[str, Any]:
    """The Trainer's arguments that follow from the user's settings and the machine."""
    chosen: dict[str, Any] = {}
    asked = settings.config_init.trainer
    has_end = (asked.max_epochs or 0) > 0 or asked.max_steps > 0
    has_end |= asked.max_epochs is None and settings.model.length is not None
    require(
        has_end and asked.max_epochs != 0,
        "The learning rate follows the run's length. Give --trainer.max_epochs of 1 or more.",
    )
    accelerator = default_device().type if asked.accelerator == "auto" else asked.accelerator
    on_gpu = accelerator in ("cuda", "gpu") and torch.cuda.is_available()
    if asked.precision is None:
        scales = on_gpu and asked.strategy != "fsdp"  # whose strategy cannot scale fp16's loss
        native = has_bf16("cuda" if on_gpu else str(accelerator))
        chosen["precision"] = "bf16-mixed" if native else "16-mixed" if scales else "32-true"
    else:
        require(
            str(asked.precision) in ("32", "32-true", "16", "16-mixed", "bf16", "bf16-mixed"),
            f"--trainer.precision {asked.precision} is not supported, as boxes need float32. "
            "Use 32-true, bf16-mixed or 16-mixed.",
        )
    if asked.benchmark is None and not asked.deterministic:
        # cuDNN searches anew for each shape, and an R-CNN's number of regions varies.
        head = settings.model.heads.find(settings.model.blueprint.architecture.head)
        chosen["benchmark"] = on_gpu and getattr(head, "static", False)
    chosen |= engine(asked, str(accelerator))
    chosen["plugins"].append(AtomicCheckpointIO())
    has_checkpoints = any(isinstance(c, Checkpoint) for c in as_list(asked.callbacks))
    return chosen | {"accelerator": accelerator, "enable_checkpointing": has_checkpoints}


def make_trainer(settings: Settings, callbacks: list[Callback], **chosen: Any) -> Trainer:
    """The user's trainer, with `callbacks` before the user's own and `chosen` on top."""
    options = {**vars(settings.config_init.trainer), **trainer_choices(settings), **chosen}
    options["callbacks"] = [*callbacks, *as_list(options["callbacks"])]
    try:
        return Trainer(**options)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"The trainer's settings cannot be used: {error}") from error
