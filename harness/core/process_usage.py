"""The memory usage and the exit status of processes."""

import resource
import signal
from contextlib import suppress

import psutil

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
MEMORY_LIMIT_VARIABLE = "TISSUEBENCH_MEMORY_LIMIT"  # set in a step's process, in bytes
COST_KEY = "cost"  # a step may return (seconds, peak MB) under this key, to replace the cost of its own process
MB = 2**20
GB = 2**30


def get_resident_bytes(pid: int) -> int:
    """Return the resident memory of the process `pid` and its descendants. A page that they share counts once."""
    total_bytes = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        processes = [root, *root.children(recursive=True)]
        for process in processes:
            with suppress(psutil.Error):
                total_bytes += process.memory_info().rss if len(processes) == 1 else _get_proportional_bytes(process)
    return total_bytes


def get_peak_mb(scope: int = resource.RUSAGE_SELF) -> float:
    """Return the peak resident memory in MB. `scope` is `RUSAGE_SELF` or `RUSAGE_CHILDREN`."""
    return resource.getrusage(scope).ru_maxrss / 2**10


def format_memory_error(limit_bytes: int) -> str:
    """Return the message for a step whose memory exceeded `limit_bytes`."""
    return f"The step exceeded the memory limit of {limit_bytes / GB:,.1f} GB (--memory)."


def format_exit_status(exit_status: int) -> str:
    """Return a phrase such as "exited with status 1". A negative `exit_status` is a signal number."""
    if -signal.SIGRTMIN < exit_status < 0:
        return f"was killed by {signal.Signals(-exit_status).name}"
    return f"exited with status {exit_status}"


def _get_proportional_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.AccessDenied:  # a process in a container can belong to another user
        return process.memory_info().rss
