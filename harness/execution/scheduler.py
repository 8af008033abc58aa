"""Execute the missing steps through Ray in dependency order, and retry failures that may not be the step's own."""

import heapq
import logging
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ray
from tqdm import tqdm

from tissuebench.harness.core.step import Step, StepFailure
from tissuebench.harness.execution.dispatcher import Dispatcher, get_outcome
from tissuebench.harness.execution.nodes import Nodes, Resources
from tissuebench.harness.inputs.method_grid import format_entry_name
from tissuebench.harness.planning.memory import MemoryEstimate, get_memory_limit_error
from tissuebench.harness.planning.plan import Plan, Trial
from tissuebench.harness.planning.score_steps import split_score_step
from tissuebench.harness.storage.store import Store

log = logging.getLogger("tissuebench")

MAX_SUBMITTED_STEPS_PER_CPU = 2
MAX_ATTEMPTS = 3
RETRY_DELAY_SECONDS = 2.0  # multiplied by the number of failed attempts
FEATURE_EVICTED = StepFailure(
    "failed", "A feature that the step needs was deleted from the cache during the run.", fault="environment"
)


@dataclass(frozen=True)
class _Target:
    """The steps of one trial whose results are required, the trial's estimated peak memory, and a callback."""

    steps: list[Step]
    estimate: MemoryEstimate
    on_success: Callable[[], None] | None = None


def run_trials(
    plan: Plan,
    trials: list[Trial],
    store: Store,
    progress: bool,
    interrupted: threading.Event,
    on_success: Callable[[Trial], None] | None = None,
) -> dict[str, StepFailure]:
    """Execute the missing steps of some trials, and store each result as it arrives. Ray must be connected.

    Args:
        plan: The plan.
        trials: Its trials that have missing steps.
        store: A store whose lock the caller holds.
        progress: Whether to show a progress bar.
        interrupted: Stops the run when it is set.
        on_success: Called with each trial as soon as all its steps are stored.

    Returns:
        The failures, by step key. A step whose parent failed has that parent's failure.

    Raises:
        InputError: If the cluster cannot run the trials, or the store cannot be written.
    """
    nodes = Nodes(plan.suite, plan.device.gpu_bytes)
    if not plan.is_reproduction:
        nodes.check_thread_count()
    trials, memory_failures = _reject_oversized_trials(trials, nodes)
    dispatcher = Dispatcher(plan, store)

    def run_targets(targets: list[_Target], progress: bool) -> dict[str, StepFailure]:
        failures: dict[str, StepFailure] = {}
        for attempt in range(MAX_ATTEMPTS):  # the cache is shared, so another process may evict a feature
            failures |= _Scheduler(targets, store, nodes, dispatcher).run(interrupted, progress and not attempt)
            evicted_keys = {key for key, failure in failures.items() if failure is FEATURE_EVICTED}
            if not evicted_keys or attempt == MAX_ATTEMPTS - 1:
                break
            targets = [
                _Target([step for step in target.steps if step.key in evicted_keys], target.estimate)
                for target in targets
            ]
            failures = {key: failure for key, failure in failures.items() if key not in evicted_keys}
        return failures

    trial_targets = [
        _Target(trial.get_target_steps(), trial.estimate, on_success and partial(on_success, trial)) for trial in trials
    ]
    failures = run_targets(trial_targets, progress)
    metric_targets = [
        _Target(list(split_score_step(result.score_step).values()), trial.estimate)
        for trial in trials
        for result in trial.results
        if result.score_step.key in failures and result.cluster_step.key not in failures
    ]
    return memory_failures | failures | run_targets(metric_targets, progress=False)


def _reject_oversized_trials(trials: list[Trial], nodes: Nodes) -> tuple[list[Trial], dict[str, StepFailure]]:
    """Return the trials within the memory limit, and a failure for each target step of the others."""
    accepted_trials = []
    failures = {}
    warnings = []
    for trial in trials:
        if message := get_memory_limit_error(trial.estimate.host_bytes, nodes.get_memory_limit(trial.device)):
            failures.update({step.key: StepFailure("oom", message) for step in trial.get_target_steps()})
            warnings.append(f"{format_entry_name(trial.method)} on {trial.sample.name}: {message}")
        else:
            accepted_trials.append(trial)
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    return accepted_trials, failures


class _Scheduler:
    """One pass over the missing steps of `targets`. Steps are identified by their index in topological order."""

    def __init__(self, targets: list[_Target], store: Store, nodes: Nodes, dispatcher: Dispatcher) -> None:
        self.targets = targets
        self.store = store
        self.nodes = nodes
        self.dispatcher = dispatcher
        self.steps = store.list_missing_steps(step for target in targets for step in target.steps)
        self.estimates = _estimate_step_memory(targets, self.steps)
        self.pending_keys = {step.key for step in self.steps}

        self.pending_parents = [
            {parent.key for parent in step.iter_parents()} & self.pending_keys for step in self.steps
        ]
        self.children_by_key = _invert_groups(self.pending_parents)
        self.pending_target_keys = [{step.key for step in target.steps} & self.pending_keys for target in targets]
        self.targets_by_key = _invert_groups(self.pending_target_keys)
        self.finished_target_count = 0

        self.ready_heap = [index for index, keys in enumerate(self.pending_parents) if not keys]
        self.retry_heap: list[tuple[float, int]] = []  # the time and the step index of each delayed retry
        self.submitted: dict[Any, tuple[int, Resources]] = {}  # the step index and the request, by Ray reference
        self.attempt_counts: Counter[str] = Counter()
        self.exclusive_keys: set[str] = set()  # steps that reserve all of a node's memory and a whole GPU
        self.failures: dict[str, StepFailure] = {}

    def run(self, interrupted: threading.Event, progress: bool) -> dict[str, StepFailure]:
        """Execute the steps until all have finished or `interrupted` is set, and return the failures by key."""
        target_count = len(self.pending_target_keys)
        with tqdm(total=target_count, unit="trial", smoothing=0, miniters=0, disable=not progress) as progress_bar:
            try:
                while self.pending_keys and not interrupted.is_set():
                    self._submit_ready_steps()
                    self._collect_outcomes()
                    if self.finished_target_count > progress_bar.n or sys.stderr.isatty():  # refresh the elapsed time
                        progress_bar.update(self.finished_target_count - progress_bar.n)
            finally:
                for reference in self.submitted:
                    ray.cancel(reference, force=True)
        return self.failures

    def _submit_ready_steps(self) -> None:
        while self.retry_heap and self.retry_heap[0][0] <= time.monotonic():
            heapq.heappush(self.ready_heap, heapq.heappop(self.retry_heap)[1])
        while self.ready_heap and len(self.submitted) < MAX_SUBMITTED_STEPS_PER_CPU * self.nodes.cpu_count:
            index = heapq.heappop(self.ready_heap)
            step = self.steps[index]
            request = self.nodes.build_request(step, self.estimates[step.key], step.key in self.exclusive_keys)
            try:
                reference = self.dispatcher.submit_step(step, request, self.nodes.get_memory_limit(step.device))
            except FileNotFoundError:
                self._finish_step(step, FEATURE_EVICTED)
            else:
                self.submitted[reference] = (index, request)

    def _collect_outcomes(self) -> None:
        if self.submitted:
            for reference in ray.wait(list(self.submitted), timeout=1)[0]:
                index, _ = self.submitted.pop(reference)
                outcome = get_outcome(reference)
                if isinstance(outcome, StepFailure):
                    self._handle_failure(index, outcome)
                else:
                    self._finish_step(self.steps[index], outcome)
        elif self.retry_heap:
            time.sleep(0.1)
        self.nodes.check_requests([request for _, request in self.submitted.values()])

    def _handle_failure(self, index: int, failure: StepFailure) -> None:
        """Retry a step alone if other trials may have held its memory, and after a delay for an environment fault."""
        step = self.steps[index]
        self.attempt_counts[step.key] += 1
        attempt_count = self.attempt_counts[step.key]
        if failure.is_contended and step.key not in self.exclusive_keys:
            self.exclusive_keys.add(step.key)
            heapq.heappush(self.ready_heap, index)
        elif failure.fault == "environment" and attempt_count < MAX_ATTEMPTS:
            heapq.heappush(self.retry_heap, (time.monotonic() + RETRY_DELAY_SECONDS * attempt_count, index))
        elif attempt_count > 1:
            self._finish_step(step, replace(failure, message=f"{failure.message} It was tried {attempt_count} times."))
        else:
            self._finish_step(step, failure)

    def _finish_step(self, step: Step, outcome: bytes | StepFailure) -> None:
        if step.key not in self.pending_keys:
            return
        if isinstance(outcome, StepFailure):
            self.failures[step.key] = outcome
        else:
            self.store.write_step(step, outcome)
        self.pending_keys.remove(step.key)
        for target_index in self.targets_by_key[step.key]:
            self.pending_target_keys[target_index].remove(step.key)
            if not self.pending_target_keys[target_index]:
                self.finished_target_count += 1
                target = self.targets[target_index]
                if target.on_success and not any(step.key in self.failures for step in target.steps):
                    target.on_success()
        for child_index in self.children_by_key[step.key]:
            if isinstance(outcome, StepFailure):
                self._finish_step(self.steps[child_index], outcome)
                continue
            self.pending_parents[child_index].remove(step.key)
            if not self.pending_parents[child_index]:
                heapq.heappush(self.ready_heap, child_index)


def _invert_groups(groups: list[set[str]]) -> dict[str, list[int]]:
    """Return the indices of the `groups` that contain each key."""
    indices_by_key = defaultdict(list)
    for index, keys in enumerate(groups):
        for key in keys:
            indices_by_key[key].append(index)
    return indices_by_key


def _estimate_step_memory(targets: list[_Target], steps: list[Step]) -> dict[str, MemoryEstimate]:
    """Each trial's estimate covers all of its steps, so a shared step gets the smallest estimates among its trials."""
    estimates: dict[str, MemoryEstimate] = {}

    def lower_estimate(step: Step, estimate: MemoryEstimate) -> None:
        estimates[step.key] = MemoryEstimate(*map(min, estimates.get(step.key, estimate), estimate))

    for target in targets:
        for step in target.steps:
            lower_estimate(step, target.estimate)
    for step in reversed(steps):
        for parent in step.iter_parents():
            lower_estimate(parent, estimates[step.key])
    return estimates
