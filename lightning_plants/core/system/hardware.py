"""What this machine can do, and the settings that follow from it."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import nn

from lightning_plants.core.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def default_device() -> torch.device:
    """A CUDA GPU if there is one, otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def chosen_device(name: torch.device | str | None) -> torch.device:
    """The device that a user names, or the default."""
    try:
        device = torch.device(name or default_device())
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"There is no device '{name}' here. Give cpu, or a GPU as cuda:0."
        ) from error
    return device


def device_of(model: nn.Module) -> torch.device:
    """The device of a model's parameters; the CPU for an exported model, which has none."""
    return next((parameter.device for parameter in model.parameters()), torch.device("cpu"))


def describe_device(device: torch.device) -> str:
    """A GPU's name, or the CPU's with its thread count."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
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
    return min([psutil.virtual_memory().available, *(cap - used for cap in _cgroup_limits())])


def _cgroup_limits() -> list[int]:
    membership = Path("/proc/self/cgroup")
    if not membership.exists():
        return []
    group = Path(membership.read_text().strip().rpartition(":")[2].lstrip("/"))
    files = (Path("/sys/fs/cgroup", level, "memory.max") for level in (group, *group.parents))
    limits = (file.read_text().strip() for file in files if file.exists())
    return [int(limit) for limit in limits if limit.isdigit()]


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the kernel, to fault them in again next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
