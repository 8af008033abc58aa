"""The limits of a batch job, from cgroups and from Slurm's variables."""

import os
from types import SimpleNamespace

import psutil
import pytest

from tissuebench.harness.core import allocation
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.core.process_usage import GB


@pytest.fixture(autouse=True)
def large_machine(tmp_path, monkeypatch):
    """Simulate 16 CPUs and 64 GB, with the cgroup hierarchy in `tmp_path`."""
    for name in ("SLURM_CPUS_ON_NODE", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GB))
    monkeypatch.setattr(allocation, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(allocation, "CGROUP_MEMBERSHIP", tmp_path / "membership")


@pytest.mark.parametrize(
    "cgroup_files",
    [
        {
            "membership": "0::/slurm/job/step",
            "slurm/job/cpu.max": "350000 100000",
            "slurm/job/memory.max": GB,
            "slurm/job/step/cpu.max": "max 100000",
            "slurm/job/step/memory.max": "max",
        },
        {
            "membership": "4:memory:/job\n2:cpu,cpuacct:/job",
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100_000,
            "cpu,cpuacct/job/cpu.cfs_quota_us": 300_000,
            "cpu,cpuacct/job/cpu.cfs_period_us": 100_000,
            "memory/job/memory.limit_in_bytes": GB,
        },
    ],
    ids=["version 2, inherited from the job", "version 1, by controller"],
)
def test_allocation_follows_cgroup_limits(cgroup_files, tmp_path):
    for name, content in cgroup_files.items():
        write_file(tmp_path / name, f"{content}\n")
    assert allocation.get_cpu_count() == 3
    assert allocation.get_memory_limit() == GB


def test_allocation_follows_slurm_limits_without_cgroups(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    assert allocation.get_cpu_count() == 4
    assert allocation.get_memory_limit() == GB
