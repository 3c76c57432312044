"""W&B: online where the user is logged in, otherwise offline, and never with a prompt."""

import logging
import os
import uuid
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from lightning_plants.core.system.files import write_text
from lightning_plants.training.lightning_internals import drop_init_arguments

log = logging.getLogger(__name__)


def _run_id(run: Path) -> str:
    """The run's W&B id. It is kept in the folder, so that a resumed run goes on under it."""
    if not (file := run / "wandb" / "id").is_file():
        write_text(file, os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex[:12])
    return file.read_text().strip()


def without_paths(settings: Any) -> Any:
    """A config for a logger, with each absolute path cut down to its last name."""
    if isinstance(settings, dict):
        return {key: without_paths(value) for key, value in settings.items()}
    if isinstance(settings, list):
        return list(map(without_paths, settings))
    is_path = isinstance(settings, str) and Path(settings).is_absolute()
    return Path(settings).name if is_path else settings


def start_wandb(run: Path) -> WandbLogger | None:
    """A logger that writes under `run`, or None if W&B cannot start.

    The usual variables, such as WANDB_MODE and WANDB_PROJECT, are honoured.
    """
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    if os.environ.get("WANDB_MODE") == "disabled":
        return None
    import wandb

    # Only what is logged leaves the machine: no console text, code, command line or system state.
    settings: dict[str, Any] = {"console": "off", "host": "", "x_save_requirements": False}
    settings |= dict.fromkeys(("disable_git", "disable_code", "disable_job_creation"), True)
    settings |= dict.fromkeys(("x_disable_meta", "x_disable_stats", "x_disable_machine_info"), True)
    try:
        mode = os.environ.get("WANDB_MODE")
        mode = mode or ("online" if wandb.login(verify=False, prompt=False) else "offline")
    except wandb.Error:
        mode = "offline"
    for attempt in dict.fromkeys((mode, "offline")):
        logger = WandbLogger(
            name=os.environ.get("WANDB_NAME", run.name),
            save_dir=run,
            project=os.environ.get("WANDB_PROJECT", "lightning_plants"),
            mode=attempt,
            id=_run_id(run),
            settings=wandb.Settings(init_timeout=20, **settings),
        )
        # W&B warns of `anonymous` whatever its value, and offline of `resume` too. There,
        # `wandb sync --append` joins the parts of a resumed run.
        drop_init_arguments(logger, "anonymous", *["resume"] if attempt == "offline" else [])
        try:
            _ = logger.experiment
        except Exception as error:  # its service, the network and the disk each have their own
            log.warning("W&B cannot start %s (%s). Training goes on.", attempt, error)
        else:
            return logger
    return None
