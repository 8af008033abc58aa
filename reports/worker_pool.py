"""Worker processes that share the work of a report with the process that writes it.

The workers are loky's. They are not forked, which is unsafe once Ray has started its threads, and they do not import
the main module, which a script without a `__main__` guard cannot allow.
"""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import loky

log = logging.getLogger("tissuebench")

QUEUED_TASKS_PER_WORKER = 3  # so that no worker becomes idle while the caller runs a task itself
PARENT_POLL_SECONDS = 1
GARBAGE_COLLECTION_THRESHOLD = 50_000  # new objects between two collections; a figure has about as many
MAX_WORKER_GROWTH_BYTES = 10**9  # loky restarts a worker that grows by more; one report exceeds its default of 300 MB
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class WorkerPool:
    """Runs picklable functions. One that fails in a worker is repeated in this process, which raises its error.

    The result therefore never depends on the workers. Call `close` afterwards.

    Args:
        worker_count: The number of processes besides this one. They start with the first task.
    """

    def __init__(self, worker_count: int = 0) -> None:
        self.worker_count = worker_count
        self._executor: loky.ProcessPoolExecutor | None = None
        self._tasks: dict[Hashable, tuple[Callable[[], Any], Future[Any] | None]] = {}
        self._background_keys: list[Hashable] = []

    def submit_task(self, key: Hashable, function: Callable[[], Any]) -> None:
        """Queue `function` for the workers. `take_result(key)` returns its result."""
        future = None
        if self.worker_count:
            try:
                future = self._get_executor().submit(function)
            except Exception as error:  # a worker has died, or this process may not start one
                log.debug("The report continues without worker processes: %r", error)
                self.worker_count = 0
        self._tasks[key] = (function, future)

    def take_result(self, key: Hashable) -> Any:
        """Wait for the task that was submitted under `key`, and return its result."""
        function, future = self._tasks.pop(key)
        if future:
            with suppress(Exception):
                return future.result()
        return function()

    def run_task(self, function: Callable[[], None]) -> None:
        """Queue `function` if the workers are short of tasks, and otherwise call it now. See `wait_for_tasks`."""
        for key in [key for key in self._background_keys if self._is_finished(key)]:
            self._background_keys.remove(key)
            self.take_result(key)
        if sum(not self._is_finished(key) for key in self._tasks) >= QUEUED_TASKS_PER_WORKER * self.worker_count:
            function()
            return
        self._background_keys.append(key := object())
        self.submit_task(key, function)

    def wait_for_tasks(self) -> None:
        """Return when every function that was passed to `run_task` has finished."""
        while self._background_keys:
            self.take_result(self._background_keys.pop())

    def close(self) -> None:
        """Kill the workers, and drop the tasks that have not finished."""
        if self._executor:
            self._executor.shutdown(kill_workers=True)

    def _is_finished(self, key: Hashable) -> bool:
        future = self._tasks[key][1]
        return future is None or future.done()

    def _get_executor(self) -> loky.ProcessPoolExecutor:
        self._executor = self._executor or loky.ProcessPoolExecutor(
            self.worker_count,
            initializer=_initialise_worker,
            initargs=(os.getpid(),),
            env=dict.fromkeys(THREAD_VARIABLES, "1") | {"LOKY_MAX_MEMORY_LEAK_SIZE": str(MAX_WORKER_GROWTH_BYTES)},
        )
        return self._executor


def _initialise_worker(parent_id: int) -> None:
    gc.set_threshold(GARBAGE_COLLECTION_THRESHOLD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles an interrupt
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()


def _exit_with_parent(parent_id: int) -> None:
    while os.getppid() == parent_id:
        time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)
