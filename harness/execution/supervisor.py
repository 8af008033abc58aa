"""Run a step in a child of a fork server that has already imported the libraries, and enforce its limits.

Ray reuses its workers. Within one, the peak memory, random state and thread pools of earlier steps would carry over,
and a crash would end the worker.
"""

import multiprocessing
import os
import platform
import signal
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from unittest.mock import patch

from tissuebench.harness.core.environment import describe_version_mismatch
from tissuebench.harness.core.process_usage import MB, format_exit_status, format_memory_error, get_resident_bytes
from tissuebench.harness.core.step import StepFailure
from tissuebench.harness.execution import step_process
from tissuebench.harness.execution.faults import CUDA_OUT_OF_MEMORY
from tissuebench.harness.execution.serialization import Buffers, send_buffers
from tissuebench.harness.execution.step_process import Job

POLL_INTERVAL_SECONDS = 0.25

_preloaded_modules: list[str] = []


def run_isolated(job: Job, **inputs: Buffers) -> bytes | StepFailure:
    """Execute a step in a new process. This function is the Ray task.

    Args:
        job: The step.
        **inputs: Its serialized inputs, named as `step_process` expects them.

    Returns:
        The step's archive, or its failure with its output.
    """
    if mismatch := describe_version_mismatch(job.expected_versions):
        message = f"The node {platform.node()} has {mismatch}. Install the same versions on every node."
        return StepFailure("failed", message, fault="environment")
    context = multiprocessing.get_context("forkserver")
    _preload_modules((step_process.__name__, *job.preload_modules))
    gpu_ids = os.environ.get("CUDA_VISIBLE_DEVICES", "") if job.device == "cuda" else ""
    parent_connection, child_connection = context.Pipe()
    with (
        parent_connection,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
    ):
        Path(directory, step_process.LOG_FILE).touch()
        process = context.Process(target=step_process.run_job, args=(job, gpu_ids, Path(directory), child_connection))
        with child_connection, patch.object(sys.modules["__main__"], "__file__", None, create=True):
            process.start()  # without the path of the worker's main script, the child does not import it again
        try:
            with suppress(ConnectionError):
                send_buffers(parent_connection, inputs)
            outcome = _wait_for_outcome(job, process, parent_connection)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid or 0, signal.SIGKILL)
            process.kill()  # it may not have started its process group yet
            process.join()
        return _attach_log(job, outcome, Path(directory)) if isinstance(outcome, StepFailure) else outcome


def _preload_modules(modules: tuple[str, ...]) -> None:
    """Restart the fork server if `modules` has a package that it lacks. A worker can serve several runs."""
    if {name.partition(".")[0] for name in modules} - {name.partition(".")[0] for name in _preloaded_modules}:
        _preloaded_modules.extend(modules)
        # NumPy and SciPy each load an OpenBLAS, whose idle threads would spin on the cores that the other needs.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
        forkserver._forkserver._stop()  # type: ignore[attr-defined]
        first_module, last_module = f"{__package__}.forkserver_setup", f"{__package__}.forkserver_preload"
        forkserver.set_forkserver_preload([first_module, *_preloaded_modules, last_module])


def _wait_for_outcome(job: Job, process: BaseProcess, connection: Connection) -> bytes | StepFailure:
    start_time = time.perf_counter()
    while not connection.poll(POLL_INTERVAL_SECONDS) and process.is_alive():
        seconds = time.perf_counter() - start_time
        resident_bytes = get_resident_bytes(process.pid or 0)
        if seconds > job.timeout_seconds:
            message = f"The step exceeded the timeout of {job.timeout_seconds:g} s (--timeout)."
            return StepFailure("timeout", message, seconds=seconds, peak_mb=resident_bytes / MB)
        if resident_bytes > job.memory_limit_bytes:
            message = format_memory_error(job.memory_limit_bytes)
            return StepFailure("oom", message, seconds=seconds, peak_mb=resident_bytes / MB)
    with suppress(EOFError, OSError):
        if connection.poll():
            return connection.recv()
    process.join(5)
    seconds = time.perf_counter() - start_time
    message = f"The process {format_exit_status(process.exitcode or 0)}."
    if process.exitcode == -signal.SIGKILL:
        message += " The kernel sends that signal when memory runs out."
        return StepFailure("oom", message, seconds=seconds, is_contended=True)
    return StepFailure("failed", message, seconds=seconds)


def _attach_log(job: Job, failure: StepFailure, directory: Path) -> StepFailure:
    output = step_process.read_log(directory)
    if job.device == "cuda" and failure.status == "failed" and CUDA_OUT_OF_MEMORY.search(output):
        failure = replace(failure, status="oom", is_contended=True)  # an external program only prints its exception
    return replace(failure, details=failure.details + (f"\nOutput:\n{output}" if output else ""))
