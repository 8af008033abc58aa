"""The CPUs and the memory that this process may use: its affinity, its cgroups' limits and its Slurm job's.

Ray ignores the affinity, and reads only the root cgroup, which a batch job's limits are not set on.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
USABLE_MEMORY_FRACTION = 0.9  # Ray starts to kill workers at 0.95


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, at least 1."""
    limits = [len(os.sched_getaffinity(0)), _read_slurm_limit("SLURM_CPUS_ON_NODE")]
    for directory in _iter_cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no limit is "max" in version 2, and −1 in version 1
                quota, period = (int(word) for name in names for word in (directory / name).read_text().split())
                if quota > 0:
                    limits.append(quota // period)
    return max(1, int(min(limits)))


def get_memory_limit() -> int:
    """Return the number of bytes that this process may use."""
    limits = [
        psutil.virtual_memory().total,
        _read_slurm_limit("SLURM_MEM_PER_NODE") * 2**20,
        _read_slurm_limit("SLURM_MEM_PER_CPU") * 2**20 * get_cpu_count(),
    ]
    for directory in _iter_cgroups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((directory / name).read_text()))
    return int(min(limits))


def get_usable_memory() -> int:
    """Return the bytes that trials may take together. Their estimates cover the object store."""
    return int(USABLE_MEMORY_FRACTION * get_memory_limit())


def _read_slurm_limit(variable: str) -> float:
    """Return the value of an environment variable, or infinity if it is unset or 0, Slurm's value for no limit."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() and int(text) else math.inf


def _iter_cgroups(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup and of its ancestors, in both versions of the hierarchy."""
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            cgroup = Path(path.lstrip("/"))
            yield from (CGROUP_ROOT / controllers / ancestor for ancestor in [cgroup, *cgroup.parents])
