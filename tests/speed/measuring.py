"""Measure the time and peak memory of a function call, in a process of its own."""

import ctypes
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tissuebench.harness.core.process_usage import get_peak_mb

_pending_setups = []  # the forked child reads its setup function from here, so that it need not be picklable


@dataclass
class Skipped:
    """The return value of a workload that skipped part of its work. `seconds` is the projected time of that part."""

    seconds: float
    result: object = None


def measure_cost(setup):
    """Return the cost of the workload that `setup()` returns. The setup is not timed."""
    return measure_cost_and_result(setup)[0]


def measure_cost_and_result(setup):
    """As `measure_cost`, but also return the `result` of a workload that returns `Skipped`."""
    _pending_setups[:] = [setup]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run_workload).result()


def time_call(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _run_workload():
    workload = _pending_setups[0]()
    ctypes.CDLL(None).malloc_trim(0)  # otherwise the workload would reuse freed memory, and seem to need less
    Path("/proc/self/clear_refs").write_text("5")  # reset the peak
    initial_mb = get_peak_mb()
    start_time = time.perf_counter()
    outcome = workload()
    skipped = outcome if isinstance(outcome, Skipped) else Skipped(0)
    seconds = time.perf_counter() - start_time + skipped.seconds
    return {
        "seconds": seconds,
        "peak_mb": get_peak_mb() - initial_mb,
        "projected": bool(skipped.seconds),
    }, skipped.result
