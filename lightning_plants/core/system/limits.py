"""What a container or a cluster job allows this process. It needs no torch."""

import math
import os
from functools import cache
from pathlib import Path

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _of_groups(name: str) -> list[list[str]]:
    """The words of this file, in the process's control group and in each above it."""
    if not _MEMBERSHIP.exists():
        return []
    group = Path(_MEMBERSHIP.read_text().strip().rpartition(":")[2].lstrip("/"))
    files = (_GROUPS / level / name for level in (group, *group.parents))
    return [file.read_text().split() for file in files if file.exists()]


def memory_limits() -> list[int]:
    """In bytes."""
    return [int(limit) for (limit,) in _of_groups("memory.max") if limit.isdigit()]


@cache
def core_limits() -> list[int]:
    """A container's quota and SLURM's share, which the cores that a process sees need not show."""
    quotas = [int(quota) / int(period) for quota, period in _of_groups("cpu.max") if quota != "max"]
    asked = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return [max(1, math.floor(x)) for x in (*quotas, *([int(asked)] if asked.isdecimal() else []))]
