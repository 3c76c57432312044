"""The Trainer of a run: the user's settings, and the fastest safe choice where there is none."""

import logging
import warnings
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
    ".*sync_dist=True.*",  # scores are joined before they are logged
    ".*`srun` command is available.*",
    "GPU available but not used.*",
    "train_dataloader yielded None.*",  # to resume with a validation
    ".*callbacks used to create the checkpoint need to be added.*",
)


def quieten_lightning() -> None:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for remark in _REMARKS:
        warnings.filterwarnings("ignore", remark)


def make_trainer(settings: Settings, callbacks: list[Callback], **chosen: Any) -> Trainer:
    given = settings.config_init.trainer
    has_end = (given.max_epochs or 0) > 0 or given.max_steps > 0
    has_end |= given.max_epochs is None and settings.model.length is not None
    require(
        has_end and given.max_epochs != 0,
        "The learning rate follows the run's length. Give --trainer.max_epochs of 1 or more.",
    )
    accelerator = default_device().type if given.accelerator == "auto" else given.accelerator
    on_gpu = accelerator in ("cuda", "gpu") and torch.cuda.is_available()
    if given.precision is None:
        scales = on_gpu and given.strategy != "fsdp"  # whose strategy cannot scale fp16's loss
        native = has_bf16("cuda" if on_gpu else str(accelerator))
        chosen["precision"] = "bf16-mixed" if native else "16-mixed" if scales else "32-true"
    else:
        require(
            str(given.precision) in ("32", "32-true", "16", "16-mixed", "bf16", "bf16-mixed"),
            f"--trainer.precision {given.precision} is not supported, as boxes need float32. "
            "Use 32-true, bf16-mixed or 16-mixed.",
        )
    if given.benchmark is None and not given.deterministic:
        chosen["benchmark"] = on_gpu  # shapes are static, so cuDNN's search is paid once
    chosen |= engine(given, str(accelerator))
    chosen["plugins"].append(AtomicCheckpointIO())
    try:
        return settings.make_trainer(
            callbacks,
            accelerator=accelerator,
            enable_checkpointing=any(isinstance(c, Checkpoint) for c in as_list(given.callbacks)),
            **chosen,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"The trainer's settings cannot be used: {error}") from error
