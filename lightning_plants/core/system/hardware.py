"""What this machine can do, and the settings that follow from it."""

import ctypes
import os
import platform
import shutil
import subprocess
import threading
import warnings
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ContextDecorator,
    contextmanager,
    nullcontext,
    suppress,
)
from functools import cache
from typing import Any

import psutil
import torch
from torch import nn

from lightning_plants.core.errors import UserError, first_line
from lightning_plants.core.messages import warn
from lightning_plants.core.system.limits import memory_limits
from lightning_plants.core.system.threads import cores

_BUILDS = "https://pytorch.org/get-started/locally"
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def _run_kernel(device: torch.device) -> None:
    """Raise unless this torch has code for the device. Merely allocating would not tell."""
    with warnings.catch_warnings(action="ignore"):
        torch.ones(2, device=device).sum().item()


@cache
def gpu_problem() -> str | None:
    """Why an NVIDIA GPU here cannot be used, with the repair; None if it can, or if none is."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if torch.cuda.is_available():
        try:
            return _run_kernel(torch.device("cuda"))  # type: ignore[func-returns-value]
        except RuntimeError as error:
            cause = f"torch {torch.__version__} cannot run on it ({first_line(error)})"
            return f"{cause}. If it is old, install the build for an earlier CUDA: {_BUILDS}"
    if is_hidden or not (smi := shutil.which("nvidia-smi")):
        return None
    with suppress(OSError, subprocess.SubprocessError):
        if subprocess.run([smi, "-L"], capture_output=True, timeout=10).stdout.startswith(b"GPU"):
            if torch.version.cuda:
                return (
                    f"its driver is too old for CUDA {torch.version.cuda}. Update the driver, or "
                    f"install the build of torch for an earlier CUDA: {_BUILDS}"
                )
            return f"torch {torch.__version__} is built without CUDA. Install it anew: {_BUILDS}"
    return None


@cache
def default_device() -> torch.device:
    """A CUDA GPU if there is one that works, otherwise the CPU."""
    if problem := gpu_problem():
        warn(f"Note: There is an NVIDIA GPU, but the CPU is used, as {problem}")
    return torch.device("cuda" if torch.cuda.is_available() and not problem else "cpu")


def chosen_device(name: torch.device | str | None) -> torch.device:
    """The device that a user names, or the default."""
    respect_cores()
    try:
        _run_kernel(device := torch.device(name or default_device()))
    except (RuntimeError, AssertionError, ImportError) as error:
        problem = str(name).startswith("cuda") and gpu_problem()
        cause = (
            f"The GPU cannot be used, as {problem}" if problem else "Give cpu, or a GPU as cuda:0."
        )
        raise UserError(f"There is no device '{name}' here. {cause}") from error
    return device


def respect_cores() -> None:
    """Keep torch's threads within the cores that a container, SLURM or the user allows."""
    if torch.get_num_threads() > cores() and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(cores())


class _WithoutTf32(ContextDecorator):
    """A block in which a GPU's float32 convolutions keep all their bits, as a CPU's do.

    The setting is the whole process's, so the first thread in sets it and the last out restores it.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._before = threading.Lock(), 0, ""

    def __enter__(self) -> None:
        convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
        with self._lock:
            self._inside += 1
            if not self._before and torch.cuda.is_initialized():
                self._before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"

    def __exit__(self, *_: object) -> None:
        convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
        with self._lock:
            self._inside -= 1
            if self._before and not self._inside:
                convolutions.fp32_precision, self._before = self._before, ""


without_tf32 = _WithoutTf32()


def is_out_of_memory(error: BaseException) -> bool:
    failed_on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return failed_on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    """Turn running out of memory while predicting into a message with the way out."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            f"The model has run out of memory ({first_line(error).partition('. ')[0]}). Give a "
            "smaller --batch_size, or --device cpu, or end what else uses the device."
        ) from error


def device_of(model: nn.Module) -> torch.device:
    """The device of a model's parameters; the CPU for an exported model, which has none."""
    return next((parameter.device for parameter in model.parameters()), torch.device("cpu"))


def describe_device(device: torch.device) -> str:
    """A GPU's name, or the CPU's with its thread count."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple's GPU"
    name, threads = torch.cpu.get_capabilities().get("cpu_name"), torch.get_num_threads()
    return f"{name or platform.machine()} ({threads} CPU thread{'s' if threads > 1 else ''})"


def has_bf16(device_type: str) -> bool:
    """Whether bf16 runs natively. Emulated, it is two to six times slower than fp32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    abilities = torch.cpu.get_capabilities()
    return device_type == "cpu" and any(abilities.get(k) for k in ("avx512_bf16", "amx_bf16"))


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """A block in which float32 stays float32."""
    if torch.amp.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


def training_layout(model: nn.Module, device_type: str) -> torch.memory_format:
    """The memory format to train in: channels last, except for full 3x3 models on AVX2 CPUs.

    There their weight gradients take up to thrice as long. Depthwise models still gain.
    """
    convs = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
    full = sum(c.weight.numel() for c in convs if c.groups == 1 and c.kernel_size != (1, 1))
    is_avx2 = device_type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"
    is_slow = is_avx2 and 4 * full > sum(conv.weight.numel() for conv in convs)
    return torch.contiguous_format if is_slow else torch.channels_last


def free_memory(device: torch.device) -> int:
    """Bytes that can still be allocated, within a container's or a cluster job's limit."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(cap - used for cap in memory_limits())])


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the kernel, to fault them in again next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
