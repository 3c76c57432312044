"""A run that ends early says why, what is kept, and how to go on."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lightning_plants.core.errors import UserError
from lightning_plants.runs.training.devices import launched_job, leave_job
from lightning_plants.training.callbacks.checkpoints import REQUEUE, Stopped
from lightning_plants.training.callbacks.divergence import Diverged
from lightning_plants.training.memory import is_out_of_memory, out_of_memory
from lightning_plants.training.run_folder import CONFIG

_GRACE_SECONDS = 15
_LOST_RANK = ("Connection closed by peer", "Connection reset by peer", "NCCL", "gloo")


def resume_command(run: Path, given: argparse.Namespace) -> str:
    words = ["lightning", "fit", "-c", str(run / CONFIG), "--out", str(run), "--resume"]
    launcher = "  # under the same torchrun or srun" * bool(launched_job())
    return shlex.join(words + ["--predictions"] * given.predictions) + launcher


@contextmanager
def explaining_ends(is_first: bool, salvage: Callable[[bool], str]) -> Iterator[None]:
    """`salvage` is told whether the run can go on, and returns the sentences on what is kept."""
    try:
        yield
    except (Stopped, SystemExit) as stop:  # Lightning turns a second Ctrl-C into an exit with 1
        number = stop.number if isinstance(stop, Stopped) else signal.SIGINT
        if not is_first:
            _wait_for_first_rank()
            leave_job(128 + number)
        print(f"Stopped by {signal.Signals(number).name}.{salvage(True)}", file=sys.stderr)
        if number == REQUEUE:
            _requeue()
        raise SystemExit(128 + number) from None
    except (UserError, OSError) as error:
        if isinstance(error, Diverged) and not is_first:
            _wait_for_first_rank()
            leave_job(2)
        raise UserError(f"{error}{salvage(not isinstance(error, Diverged))}") from error
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise out_of_memory(str(error).partition(". ")[0] or "it ran out") from error
        if any(sign in str(error) for sign in _LOST_RANK):
            cause = f"Another process of this job has died or cannot be reached: {error}"
            print(cause + salvage(True), file=sys.stderr)
            leave_job(1)
        raise


def _wait_for_first_rank() -> None:
    """A rank that failed at once would get the first one killed while it saves."""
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
            print(f"SLURM job {job} is queued again.", file=sys.stderr)
        except (OSError, subprocess.SubprocessError) as error:
            print(f"SLURM job {job} cannot be queued again ({error}).", file=sys.stderr)
