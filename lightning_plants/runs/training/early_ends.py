"""A run that ends early says why, what is kept, and how to go on."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lightning_plants.core.errors import UserError, raised_in_user_code
from lightning_plants.core.messages import warn
from lightning_plants.core.system.hardware import is_out_of_memory
from lightning_plants.runs.processes import end_by_signal
from lightning_plants.runs.training.devices import leave_job
from lightning_plants.training.callbacks.checkpoints import REQUEUE, Stopped
from lightning_plants.training.callbacks.divergence import Diverged
from lightning_plants.training.memory import out_of_memory

_GRACE_SECONDS = 15
_LOST_RANK = ("Connection closed by peer", "Connection reset by peer", "NCCL", "gloo")


@contextmanager
def explaining_ends(is_first: bool, save: Callable[[bool], str]) -> Iterator[None]:
    """Turn an early end into a message.

    `save` is told whether the run can be resumed, and returns the sentences on what it kept.
    """
    try:
        yield
    except (Stopped, SystemExit) as stop:  # Lightning turns a second Ctrl-C into an exit with 1
        number = stop.number if isinstance(stop, Stopped) else signal.SIGINT
        if not is_first:
            _wait_for_first_rank()
            leave_job(128 + number)
        warn(f"Stopped by {signal.Signals(number).name}.{save(True)}")
        if number == REQUEUE:
            _requeue()
        end_by_signal(number)
    except (UserError, OSError) as error:
        if raised_in_user_code(error):
            raise
        if isinstance(error, Diverged) and not is_first:
            _wait_for_first_rank()
            leave_job(2)
        raise UserError(f"{error}{save(not isinstance(error, Diverged))}") from error
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise out_of_memory(str(error).partition(". ")[0] or "it ran out") from error
        if any(sign in str(error) for sign in _LOST_RANK):
            cause = f"Another process of this job has died or cannot be reached: {error}"
            warn(cause + save(True))
            leave_job(1)
        raise


def _wait_for_first_rank() -> None:
    """Give the first rank time to save. It would be killed if this one ended at once."""
    with suppress(KeyboardInterrupt):
        time.sleep(_GRACE_SECONDS)


def _requeue() -> None:
    env = os.environ
    task = (
        "SLURM_ARRAY_JOB_ID" in env and f"{env['SLURM_ARRAY_JOB_ID']}_{env['SLURM_ARRAY_TASK_ID']}"
    )
    if job := task or env.get("SLURM_JOB_ID"):
        try:
            subprocess.run(["scontrol", "requeue", job], check=True, timeout=60)
            warn(f"SLURM job {job} is queued again.")
        except (OSError, subprocess.SubprocessError) as error:
            warn(f"SLURM job {job} cannot be queued again ({error}).")
