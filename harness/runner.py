"""Run a suite: load its inputs, plan, execute the missing steps, store the results and publish them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.harness.config.suite import Suite
from tissuebench.harness.config.suite_loader import load_suite
from tissuebench.harness.core.allocation import get_usable_memory
from tissuebench.harness.core.process_usage import GB
from tissuebench.harness.core.step import StepFailure
from tissuebench.harness.execution.device import resolve_device_for
from tissuebench.harness.inputs.method_grid import format_entry_name
from tissuebench.harness.inputs.run_inputs import InMemoryInputs, load_inputs
from tissuebench.harness.outputs.live_tracking import LiveTracker
from tissuebench.harness.outputs.publish import REPORT_MODULES, archive_previous_outputs, publish_if_stale
from tissuebench.harness.planning.memory import get_memory_limit_error
from tissuebench.harness.planning.plan import Plan, Trial
from tissuebench.harness.planning.planner import build_plan
from tissuebench.harness.storage.feature_cache import open_cache
from tissuebench.harness.storage.manifest import build_manifest
from tissuebench.harness.storage.run import Run
from tissuebench.harness.storage.run_record import build_result_records
from tissuebench.harness.storage.store import Store
from tissuebench.harness.storage.tuning import choose_configurations, derive_tuned_records, is_chosen, is_deferred

log = logging.getLogger("tissuebench")


def run(suite: Suite | str | Path | None = None, /, *, progress: bool = True, **settings: Any) -> Run:
    """Run a benchmark, and write its tables, report and MLflow runs to the output directory.

    Args:
        suite: A `Suite`, the name of a built-in suite, the path of a YAML file, or None to use only `settings`.
        progress: Whether to show a progress bar.
        **settings: Fields of `Suite`, which replace those of `suite`.

    Returns:
        The finished run. A failed trial is a row of its `results`, and raises no exception.

    Raises:
        InputError: If the input is invalid, before any trial starts, or if the output cannot be written.
    """
    if not isinstance(suite, Suite):
        suite = load_suite(suite, **settings)
    elif settings:
        suite = load_suite(**suite.model_dump(exclude_unset=True) | settings)
    return run_suite(suite, progress)


def run_suite(suite: Suite, progress: bool = True, in_memory: InMemoryInputs | None = None) -> Run:
    """As `run`, for a validated `suite`, which may refer to the objects of `in_memory`."""
    with _join_cluster(suite):
        plan = prepare_plan(suite, in_memory=in_memory)
        store = Store(suite.output_directory, suite.cache)
        for line in _format_samples(plan):
            log.info("%s", line)
        with store.lock():
            finished_run = execute_plan(plan, store, progress, logs_to_mlflow=True)
            publish_if_stale(finished_run, {sample.name: sample for sample in plan.samples})
    return finished_run


def prepare_plan(
    suite: Suite,
    samples: list[Sample] | None = None,
    recorded_threads: dict[str, int] | None = None,
    in_memory: InMemoryInputs | None = None,
) -> Plan:
    """Load a suite's inputs, probe the GPUs if a method can use one, and build the plan.

    Args:
        suite: The suite.
        samples: To reproduce a run, its samples, which replace the suite's `data`.
        recorded_threads: To reproduce a run, the thread count that each sample had, by name.
        in_memory: The objects that the suite refers to by name.

    Raises:
        InputError: If the input is invalid.
    """
    inputs = load_inputs(suite, samples, in_memory)
    device = resolve_device_for(suite.device, inputs.methods, inputs.samples)
    return build_plan(suite, inputs, device, recorded_threads)


def execute_plan(plan: Plan, store: Store, progress: bool, logs_to_mlflow: bool = False) -> Run:
    """Execute the steps that are not stored, and record the run as the latest. No table or report is written.

    Args:
        plan: The plan.
        store: A store whose lock the caller holds.
        progress: Whether to show a progress bar.
        logs_to_mlflow: Whether to log each successful trial to MLflow as soon as it finishes.
    """
    trials = [trial for trial in plan.trials if not is_deferred(plan, trial)]
    failures = _execute_trials(plan, trials, store, progress, logs_to_mlflow)
    records = build_result_records(plan, trials, store, failures)
    if plan.tuning_split:
        choices = choose_configurations(plan, records)
        if chosen_trials := [trial for trial in plan.trials if is_deferred(plan, trial) and is_chosen(trial, choices)]:
            log.info("Running the chosen configurations on the test samples.")
            failures = _execute_trials(plan, chosen_trials, store, progress, logs_to_mlflow)
            records += build_result_records(plan, chosen_trials, store, failures)
        records += list(derive_tuned_records(plan, records, choices))
    manifest = build_manifest(plan, store)
    previous_run = None
    with suppress(InputError):  # a damaged record of the previous run must not lose this one
        if previous_key := store.read_latest_key():
            previous_run = Run(store, previous_key)
    if previous_run:
        archive_previous_outputs(previous_run, manifest, records)
    return Run(store, store.write_run(manifest, records))


def format_preview(suite: Suite) -> str:
    """Return the output of `--dry-run`: the samples of `suite`, and its trials by method and state."""
    with _join_cluster(suite):
        plan = prepare_plan(suite)
        store = Store(suite.output_directory, suite.cache)
        pending_trials = _list_pending_trials(plan, plan.trials, store)
        memory_errors = {
            trial.id: error
            for trial in pending_trials
            if (error := get_memory_limit_error(trial.estimate.host_bytes, _get_memory_limit(suite, trial)))
        }
    states = {trial.id: "skipped" if trial.skip_reason else "stored" for trial in plan.trials}
    states |= {trial.id: "refused" if trial.id in memory_errors else "to run" for trial in pending_trials}
    states |= {trial.id: "if chosen" for trial in pending_trials if is_deferred(plan, trial)}
    trials = pd.DataFrame(
        [(format_entry_name(trial.method), states[trial.id], trial.estimate.host_bytes) for trial in plan.trials],
        columns=["entry", "state", "bytes"],
    )
    columns = [
        "to run",
        "stored",
        "skipped",
        *(state for state in ("if chosen", "refused") if state in states.values()),
    ]
    table = pd.crosstab(trials["entry"], trials["state"])
    table = table.reindex(index=trials["entry"].unique(), columns=columns, fill_value=0)
    table["GB"] = (trials.groupby("entry")["bytes"].max() / GB).round(1)

    notes = [
        f"{trial.method.name} skips {trial.sample.name}: it {trial.skip_reason}."
        for trial in plan.trials
        if trial.skip_reason and not trial.sample.perturbation
    ]
    notes += [
        f"{format_entry_name(trial.method)} on {trial.sample.name}: {memory_errors[trial.id]}"
        for trial in pending_trials
        if trial.id in memory_errors
    ]
    lines = _format_samples(plan)
    lines += ["", table.rename_axis(index=None, columns=None).to_string(), ""]
    lines += [*dict.fromkeys(notes), *_list_warnings(pending_trials)]
    lines.append(
        f"{len(plan.trials)} trials on {plan.device.name}, {table['to run'].sum()} to run, "
        f"into {store.output_directory}."
    )
    return "\n".join(lines)


def _format_samples(plan: Plan) -> list[str]:
    """Return a line for each sample, and one for all their perturbed copies."""
    lines = [sample.format_summary() for sample in plan.samples if not sample.perturbation]
    if copy_count := len(plan.samples) - len(lines):
        lines.append(f"Perturbed copies: {copy_count}, one for each sample, degree and seed.")
    return lines


@contextmanager
def _join_cluster(suite: Suite) -> Iterator[None]:
    """Connect to the suite's cluster, if it names one. That precedes planning, because its GPUs decide the device."""
    if suite.debug or not suite.ray_address:
        yield
        return
    from tissuebench.harness.execution.nodes import wait_for_workers
    from tissuebench.harness.execution.ray_cluster import connect_to_ray

    with connect_to_ray(suite.ray_address):
        wait_for_workers()
        yield


def _execute_trials(
    plan: Plan, trials: list[Trial], store: Store, progress: bool, logs_to_mlflow: bool
) -> dict[str, StepFailure]:
    pending_trials = _list_pending_trials(plan, trials, store)
    if not pending_trials:
        log.info("All %d trials are in the store: nothing to compute.", len(trials))
        return {}
    for warning in _list_warnings(pending_trials):
        log.warning("%s", warning)
    configured_directory = store.cache_directory
    with open_cache(configured_directory) as writable_directory:
        store.cache_directory = writable_directory
        try:
            if plan.suite.debug:
                from tissuebench.harness.execution.debugger import debug_trials

                return debug_trials(plan, pending_trials, store)
            return _run_trials_through_ray(plan, pending_trials, store, progress, logs_to_mlflow)
        finally:
            store.cache_directory = configured_directory


def _run_trials_through_ray(
    plan: Plan, trials: list[Trial], store: Store, progress: bool, logs_to_mlflow: bool
) -> dict[str, StepFailure]:
    # A finished suite does not import Ray.
    from tissuebench.harness.execution.ray_cluster import connect_to_ray, defer_interrupt
    from tissuebench.harness.execution.scheduler import run_trials

    with (
        LiveTracker(plan, store, REPORT_MODULES) as tracker,
        defer_interrupt() as interrupted,
        connect_to_ray(plan.suite.ray_address, gpu_ids=plan.device.local_gpu_ids),
    ):
        if interrupted.is_set():
            raise KeyboardInterrupt
        if logs_to_mlflow:
            tracker.start_logging()
        return run_trials(plan, trials, store, progress, tracker.submit_trial if logs_to_mlflow else None)


def _get_memory_limit(suite: Suite, trial: Trial) -> int:
    if suite.ray_address and not suite.debug:
        from tissuebench.harness.execution.nodes import Nodes

        return Nodes(suite).get_memory_limit(trial.device)
    return int(suite.memory * GB) if suite.memory else get_usable_memory()


def _list_pending_trials(plan: Plan, trials: list[Trial], store: Store) -> list[Trial]:
    if plan.suite.debug:
        return [trial for trial in trials if not trial.skip_reason]
    target_steps = (step for trial in trials for step in trial.get_target_steps())
    missing_keys = {step.key for step in store.list_missing_steps(target_steps)}
    return [trial for trial in trials if any(step.key in missing_keys for step in trial.get_target_steps())]


def _list_warnings(trials: list[Trial]) -> list[str]:
    warnings = dict.fromkeys(trial.method.get_warning(trial.device) for trial in trials)
    return [f"Warning: {warning}" for warning in warnings if warning]
