"""The entry point of a step's own process."""

import ctypes
import faulthandler
import fcntl
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from tissuebench.harness.core.process_usage import COST_KEY, MEMORY_LIMIT_VARIABLE, THREAD_VARIABLES, get_peak_mb
from tissuebench.harness.core.step import StepFailure
from tissuebench.harness.execution.faults import classify_exception
from tissuebench.harness.execution.serialization import deserialize_call, deserialize_value, receive_buffers
from tissuebench.harness.inputs.plugins import PluginSource
from tissuebench.harness.storage.npz import StepCost, pack_arrays, read_arrays, read_costs

FILE_PREFIX = "file:"  # of an input that is written to the step's directory
STEP_PREFIX = "step:"  # of an input that is a parent step's archive
HELPER_DIRECTORY = "helpers"  # in the step's directory
LOG_FILE = "output.log"  # in the step's directory
MAX_LOG_BYTES = 100_000
M_TRIM_THRESHOLD = -1  # parameter numbers of glibc's mallopt
M_MMAP_MAX = -4


@dataclass(frozen=True)
class Job:
    """A step without its inputs, as a worker receives it. `Step` describes the fields that it shares.

    Attributes:
        pickled_call: The function and its arguments.
        plugins: The plug-in files to import before the call is unpickled.
        module_path: The driver's `sys.path`, if the step runs on the driver's machine.
        preload_modules: The modules that the fork server imports.
        expected_versions: The driver's software, if the step may run on another node.
    """

    key: str
    pickled_call: bytes
    plugins: tuple[PluginSource, ...]
    module_path: tuple[str, ...]
    seed: int
    threads: int
    device: str
    uses_torch: bool
    preload_modules: tuple[str, ...]
    timeout_seconds: float
    memory_limit_bytes: int
    expected_versions: dict[str, str]


def run_job(job: Job, gpu_ids: str, directory: Path, connection: Connection) -> None:
    """Execute a step in this process, which must be a new child of the fork server.

    Args:
        job: The step.
        gpu_ids: The value of `CUDA_VISIBLE_DEVICES`.
        directory: The step's temporary directory, which already holds `LOG_FILE`.
        connection: Provides the inputs, and receives the step's archive or a `StepFailure`.
    """
    _isolate_process(job, gpu_ids, directory)
    start_time = time.perf_counter()
    inherited_mb = get_peak_mb()  # not charged, because the server's imports depend on the rest of the suite
    outcome: bytes | StepFailure
    has_started = False
    try:
        inputs, costs = _receive_inputs(connection, directory)
        sys.path += [str(directory / HELPER_DIRECTORY), *job.module_path]
        for plugin in job.plugins:
            plugin.import_module()
        function, arguments = deserialize_call(job.pickled_call, directory)
        _configure_libraries(job)
        has_started = True
        start_time = time.perf_counter()
        arrays = function(**arguments, **inputs)
        seconds, peak_mb = arrays.pop(COST_KEY, (time.perf_counter() - start_time, get_peak_mb() - inherited_mb))
        costs[job.key] = {"seconds": seconds, "peak_mb": peak_mb, "device": job.device}
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)  # the buffers of compiled code
        if output := read_log(directory):
            costs[job.key]["output"] = output
        outcome = pack_arrays(arrays, costs)
    except BaseException as error:
        seconds = time.perf_counter() - start_time
        failure = replace(describe_exception(error), seconds=seconds, peak_mb=get_peak_mb() - inherited_mb)
        outcome = classify_exception(error, failure) if has_started else replace(failure, fault="environment")
    sys.stdout.flush()
    connection.send(outcome)


def read_log(directory: Path) -> str:
    """Return the output of the step in `directory`. Of more than `MAX_LOG_BYTES`, the middle is omitted."""
    with (directory / LOG_FILE).open("rb") as log_file:
        omitted_bytes = os.fstat(log_file.fileno()).st_size - MAX_LOG_BYTES
        content = log_file.read(MAX_LOG_BYTES // 2)
        if omitted_bytes > 0:
            log_file.seek(omitted_bytes, os.SEEK_CUR)
            content += f"\n[{omitted_bytes:,} bytes omitted]\n".encode()
        return (content + log_file.read(MAX_LOG_BYTES // 2)).decode(errors="replace")


def seed_global_generators(seed: int) -> None:
    """Seed the global generators of Python, NumPy and, if it is imported, torch, for methods that draw from them."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def describe_exception(error: BaseException) -> StepFailure:
    """Return the failure of a step that raised `error`, without its cost."""
    message = " ".join(f"{type(error).__name__}: {error}".split())[:500]
    return StepFailure("failed", message, "".join(traceback.format_exception(error)))


def retain_freed_memory() -> None:
    """Stop glibc from returning freed memory to the kernel, for the rest of this process's life.

    Each training epoch allocates what the previous one freed, and would otherwise fault it in again page by page.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_TRIM_THRESHOLD, -1)
        mallopt(M_MMAP_MAX, 0)


def _isolate_process(job: Job, gpu_ids: str, directory: Path) -> None:
    """Start a process group that the kernel kills if the worker dies, and redirect output and temporary files."""
    os.setsid()
    if parent := multiprocessing.parent_process():  # its sentinel is a pipe, whose closing then sends SIGKILL
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
    for descriptor in (1, 2):
        os.dup2(os.open(directory / LOG_FILE, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.stdout = open(1, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
    sys.breakpointhook = lambda *_, **__: print("breakpoint() was ignored. It stops the trial with --debug.")
    faulthandler.enable(2)
    tempfile.tempdir = str(directory)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(job.threads)), CUDA_VISIBLE_DEVICES=gpu_ids)
    os.environ[MEMORY_LIMIT_VARIABLE] = str(job.memory_limit_bytes)


def _receive_inputs(connection: Connection, directory: Path) -> tuple[dict[str, Any], dict[str, StepCost]]:
    """Write the transferred files, and return the function's inputs and the costs of the step's ancestors."""
    inputs: dict[str, Any] = {}
    costs: dict[str, StepCost] = {}
    for name, buffers in receive_buffers(connection).items():
        if name.startswith(FILE_PREFIX):
            path = directory / name.removeprefix(FILE_PREFIX)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(buffers.pop().data)
        elif name.startswith(STEP_PREFIX):
            archive = buffers.pop().tobytes()
            costs |= read_costs(archive)
            inputs[name.removeprefix(STEP_PREFIX)] = read_arrays(archive)
            del archive
        else:
            inputs[name] = deserialize_value(buffers)
    return inputs, costs


def _configure_libraries(job: Job) -> None:
    """Size the thread pools, and seed the global generators for methods that draw from them."""
    from tissuebench.harness.execution.forkserver_preload import THREADPOOL_CONTROLLER

    THREADPOOL_CONTROLLER.limit(limits=job.threads)
    seed_global_generators(job.seed)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(job.threads)
    if job.uses_torch and job.device == "cpu":
        retain_freed_memory()
