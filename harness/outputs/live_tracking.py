"""Log trials to MLflow while a run is in progress."""

import importlib
import os
import queue
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from tissuebench.harness.planning.plan import Plan, Trial
from tissuebench.harness.storage.manifest import build_manifest
from tissuebench.harness.storage.run import Run
from tissuebench.harness.storage.run_record import build_result_records
from tissuebench.harness.storage.store import Store


class LiveTracker:
    """A context manager whose thread logs the trials of `plan`, so that MLflow never delays the scheduler.

    It stops at its first error, and drops the queued trials when the block ends. Publishing the finished run logs
    whatever is missing, and reports errors.

    Args:
        plan: The plan.
        store: A store whose lock the caller holds.
        preload_modules: Modules that the thread imports before the first trial. Two threads that import the same
            libraries at once can see them partly initialised, so these imports do not get a thread of their own.
    """

    def __init__(self, plan: Plan, store: Store, preload_modules: Sequence[str] = ()) -> None:
        self._plan = plan
        self._store = store
        self._preload_modules = preload_modules
        self._trials: queue.SimpleQueue[Trial | None] = queue.SimpleQueue()
        self._is_closed = False
        self._thread = threading.Thread(target=self._log_trials, name="tissuebench-mlflow", daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._trials.put(None)
        if self._thread.is_alive():
            self._thread.join()

    def start_logging(self) -> None:
        """Start the thread, which imports MLflow and creates its database while the first trials run.

        Call it once Ray has started, because `connect_to_ray` replaces the environment variables until then.
        """
        self._thread.start()

    def submit_trial(self, trial: Trial) -> None:
        """Queue `trial`, all of whose steps are stored."""
        self._trials.put(trial)

    def _log_trials(self) -> None:
        with suppress(Exception):
            from tissuebench.harness.outputs.mlflow_sync import RunLogger

            logger = RunLogger(self._store, os.environ.get("MLFLOW_TRACKING_URI"))
            for module_name in self._preload_modules:
                if not self._is_closed:
                    importlib.import_module(module_name)
            manifest = None
            while (trial := self._trials.get()) is not None and not self._is_closed:
                manifest = manifest or build_manifest(self._plan, self._store)
                records = build_result_records(self._plan, [trial], self._store, {})
                logger.log_trials(Run(self._store, "", (manifest, records)))
