"""From `--trainer.devices`, `--trainer.strategy` and the launcher to Lightning's engines."""

import os
import sys
import threading
from typing import TYPE_CHECKING, Any, NoReturn

import psutil

from lightning_plants.core.errors import require
from lightning_plants.core.system.threads import cores

if TYPE_CHECKING:
    from lightning.pytorch import Trainer


def launched_job() -> dict[str, int]:
    """The devices and nodes of the job that torchrun or srun has started; empty if neither has."""
    env = os.environ
    if "TORCHELASTIC_RUN_ID" in env:
        devices = int(env["LOCAL_WORLD_SIZE"])
        return {"devices": devices, "num_nodes": int(env["WORLD_SIZE"]) // devices}
    if (tasks := int(env.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        nodes = int(env.get("SLURM_STEP_NUM_NODES", 1))
        return {"devices": tasks // nodes, "num_nodes": nodes}
    return {}


def is_first_rank() -> bool:
    """Whether this is the job's first process, by the launcher's variables alone."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return os.environ["RANK"] == "0"
    names = ("SLURM_PROCID",) if launched_job() else ("LOCAL_RANK", "NODE_RANK")
    return all(os.environ.get(name, "0") == "0" for name in names)


def engine(asked: Any, accelerator: str) -> dict[str, Any]:
    """The Trainer's `devices`, `num_nodes`, `strategy` and `plugins`, for the user's settings."""
    import torch
    from lightning.pytorch.plugins.environments import LightningEnvironment
    from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy, Strategy

    from lightning_plants.core.system.hardware import gpu_problem

    job, devices, nodes = launched_job(), asked.devices, asked.num_nodes
    on_cpu = accelerator == "cpu"
    if isinstance(devices, str) and devices.removeprefix("-").isdecimal():
        devices = int(devices)
    if job and (devices, nodes) != tuple(job.values()):
        require(
            devices in (1, "auto", -1, job["devices"]) and nodes in (1, job["num_nodes"]),
            f"The launcher started {job['devices']} processes on each of {job['num_nodes']} nodes. "
            "Leave out --trainer.devices and --trainer.num_nodes, or give those numbers.",
        )
        devices, nodes = job.values()
    if devices in ("auto", -1):
        devices = 1 if on_cpu else max(1, torch.cuda.device_count())
    count = len(devices) if isinstance(devices, list) else devices
    count = len(count.strip(",").split(",")) if isinstance(count, str) else count
    if accelerator in ("cuda", "gpu"):
        have = torch.cuda.device_count()
        require(not gpu_problem(), f"The GPU cannot be used, as {gpu_problem()}")
        require(
            count <= have,
            f"--trainer.devices asks for {count} GPUs, and this machine shows {have}. Ask for "
            "fewer, check CUDA_VISIBLE_DEVICES, or use --trainer.accelerator cpu.",
        )
    elif on_cpu and not job:
        no_gpu = "has no GPU and " if asked.accelerator == "auto" else ""
        require(
            count <= max(2, cores()),
            f"--trainer.devices asks for {count} devices, and this machine {no_gpu}offers "
            f"{cores()} CPU cores. Ask for fewer.",
        )
    strategy, world = asked.strategy, count * nodes
    require(
        strategy in ("auto", "ddp", "fsdp", "ddp_find_unused_parameters_true")
        or (isinstance(strategy, Strategy) and type(strategy).__name__ != "FSDPStrategy"),
        f"--trainer.strategy {strategy} is not supported. Use ddp, or fsdp for a model that is "
        "too large for one card.",
    )
    if strategy == "fsdp":
        strategy = ModelParallelStrategy(world, 1, save_distributed_checkpoint=False)
    elif strategy == "ddp" or (strategy == "auto" and world > 1):
        backend = None if torch.distributed.is_nccl_available() else "gloo"  # as on Windows
        strategy = DDPStrategy(gradient_as_bucket_view=True, process_group_backend=backend)
    # In a SLURM job that did not use srun, Lightning would wait for processes that nobody starts.
    unnamed = not any(hasattr(plugin, "main_address") for plugin in as_list(asked.plugins))
    environment = (
        [LightningEnvironment()] if world > 1 and nodes == 1 and not job and unnamed else []
    )
    plugins = [*as_list(asked.plugins), *environment]
    return {"devices": devices, "num_nodes": nodes, "strategy": strategy, "plugins": plugins}


def end_with_first_rank(trainer: Trainer) -> None:
    """End this rank if the first one dies. Lightning sees only to the other way round."""
    if trainer.local_rank > 0 and not launched_job():
        parent = psutil.Process(os.getppid())

        def watch() -> None:
            parent.wait()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def leave_job(code: int) -> NoReturn:
    """End a rank without shutting Python down.

    Gloo's threads may still hold the last exchange's tensors then, and abort the process, after
    which torchrun keeps the other nodes waiting. A shutdown would also wait for a dead rank.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def as_list(value: Any) -> list[Any]:
    """A trainer setting that takes none, one or several, as a list."""
    return list(value) if isinstance(value, list | tuple) else [value] if value else []
