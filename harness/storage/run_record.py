"""Build the record of each result: its row of `results.csv`, the keys of its steps, and any traceback."""

import json
import math
from typing import Any, cast

from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import K
from tissuebench.harness.core.step import Arrays, StepFailure
from tissuebench.harness.inputs.method_grid import format_entry_name, get_changed_parameters, get_parameters
from tissuebench.harness.planning.plan import Plan, ResultSteps, Trial
from tissuebench.harness.planning.score_steps import split_score_step
from tissuebench.harness.steps.correction import CORRECTION_LABEL
from tissuebench.harness.steps.score import SECTION_PREFIX
from tissuebench.harness.storage.npz import read_arrays, read_costs
from tissuebench.harness.storage.store import Store
from tissuebench.methods.interface import Method
from tissuebench.metrics.section_overlap import follows_sections
from tissuebench.reports.schema import KEvidence, KRule, ResultRecord, ResultRow

Scores = dict[str, float | None]

K_RULE_COLUMN_VALUES: dict[K, KRule] = {"auto": "shared", "calinski-harabasz": "method"}


def build_result_records(
    plan: Plan, trials: list[Trial], store: Store, failures: dict[str, StepFailure]
) -> list[ResultRecord]:
    """Collect the outcome of every result of some trials.

    Args:
        plan: The plan.
        trials: Its trials that have been executed or skipped.
        store: Holds the result of each step that did not fail. The label splits are written to it.
        failures: The failed steps, by key.

    Returns:
        The records, in the order of `trials`.
    """
    split_tracks = {trial.track for trial in trials if trial.track.split}
    role_keys = {track: store.write_spot_table(track.build_role_table()) for track in split_tracks}
    records = []
    for trial in trials:
        for result in trial.results:
            record: ResultRecord = {
                "row": _build_row(plan, trial, result),
                "fitted": result.fit_step.key,
                "assigned": result.cluster_step.key,
                "roles": role_keys.get(trial.track),
                "sections": [],
                "traceback": None,
            }
            scores = _record_outcome(record, trial, result, store, failures)
            record["row"] = _insert_scores(record["row"], {name: scores.get(name) for name in plan.metric_columns})
            records.append(record)
    return records


def read_k_evidence(plan: Plan, sample: Sample, store: Store) -> KEvidence | None:
    """Return the evidence on the K of `sample`, or None if the plan has no such step or it has no stored result."""
    step = next((trial.k_step for trial in plan.trials if trial.sample is sample), None)
    if step is None or not store.has_step(step):
        return None
    return cast(KEvidence, {name: array.tolist() for name, array in read_arrays(store.get_step_path(step)).items()})


def _build_row(plan: Plan, trial: Trial, result: ResultSteps) -> ResultRow:
    sample = trial.sample
    method = trial.method
    parameters = get_parameters(method)
    variant = "no image" if method.image_optional and not sample.tissue.images else ""
    return {
        "result_id": result.id,
        "trial_id": trial.id,
        "dataset": sample.dataset,
        "sample": sample.name,
        "donor": sample.donor,
        "method": method.name,
        "params": json.dumps(parameters, ensure_ascii=False, default=str),
        "budget": parameters.get("budget", plan.suite.budget),
        "track": trial.track.name,
        "split": trial.track.split,
        "seed": trial.seed,
        "clustering": result.clustering,
        "status": "ok",
        "n_spots": sample.tissue.n_spots,
        "n_scored": trial.track.scored_count,
        "k_requested": result.k if isinstance(result.k, int) else None,
        "k_found": None,
        "entry": format_entry_name(method, variant, CORRECTION_LABEL if trial.is_corrected else ""),
        "kind": method.kind,
        "developed_on": _is_development_sample(method, sample),
        "uses_labels": "labels" in method.needs,
        "condition": sample.condition,
        "label_kind": sample.label_kind,
        "revealed": trial.track.revealed_fraction,
        "threads": result.fit_step.threads,
        "device": trial.device,
        "message": "",
        "configuration": format_entry_name(method),
        "variant": variant,
        "fault": "",
        "changed_params": " ".join(get_changed_parameters(method)),
        "role": plan.tuning_split.get_role(sample.name) if plan.tuning_split else "",
        "tuning": "" if plan.grids[method.name].is_default(method) else "candidate" if plan.tuning_split else "sweep",
        "k_rule": K_RULE_COLUMN_VALUES.get(result.k, ""),
        "batch_corrected": trial.is_corrected,
        "follows_sections": False,
        "original_sample": sample.original_name,
        "perturbation": sample.perturbation.kind if sample.perturbation else "",
        "perturbation_degree": sample.perturbation.degree if sample.perturbation else None,
    }


def _is_development_sample(method: Method, sample: Sample) -> bool:
    """A catalog name such as "dlpfc/151673" also matches a local copy named "151673"."""
    declared = [method.developed_on] if isinstance(method.developed_on, str) else list(method.developed_on)
    names = {*sample.signatures, *sample.list_group_names()}
    return any(name in names or name.rpartition("/")[2] == sample.original_name for name in map(str, declared))


def _insert_scores(row: ResultRow, scores: Scores) -> ResultRow:
    """Return `row` with `scores` after `k_found`, which is their position in `results.csv`."""
    items = list(row.items())
    position = list(row).index("k_found") + 1
    return cast(ResultRow, dict([*items[:position], *scores.items(), *items[position:]]))


def _record_outcome(
    record: ResultRecord, trial: Trial, result: ResultSteps, store: Store, failures: dict[str, StepFailure]
) -> Scores:
    """Set the status, message, section scores and traceback of `record`, and return its scores and costs."""
    row = record["row"]
    if trial.skip_reason:
        row.update({"status": "skipped", "message": trial.skip_reason})
        return {}
    if failure := failures.get(result.cluster_step.key) or failures.get(result.fit_step.key):
        row.update({"status": failure.status, "message": failure.message, "fault": failure.fault})
        record["traceback"] = failure.details
        return {"seconds": failure.seconds, "peak_mb": failure.peak_mb}
    cluster_result = read_arrays(store.get_step_path(result.cluster_step))
    if not cluster_result:
        row.update({"status": "skipped", "message": "has no embedding to cluster"})
        return {}

    row["k_found"] = int(cluster_result["domains"].max()) + 1
    row["follows_sections"] = follows_sections(cluster_result["domains"], trial.sample.tissue.sections)
    arrays, metric_failures = _read_scores(result, store, failures)
    if section_arrays := {name.removeprefix(SECTION_PREFIX): array for name, array in arrays.items() if array.ndim}:
        sections = zip(trial.sample.section_names, trial.sample.list_section_metadata(), strict=True)
        record["sections"] = [
            {"section": section, "donor": metadata.donor, "condition": metadata.condition}
            | {name: _convert_score(array[index]) for name, array in section_arrays.items()}
            for index, (section, metadata) in enumerate(sections)
        ]
    if metric_failures:
        messages = (f"The metric {name} failed: {failure.message}" for name, failure in metric_failures.items())
        row.update({"fault": "metric", "message": " ".join(messages)})
        record["traceback"] = "\n".join(failure.details for failure in metric_failures.values())
    return {name: _convert_score(array) for name, array in arrays.items() if not array.ndim} | _sum_costs(store, result)


def _read_scores(
    result: ResultSteps, store: Store, failures: dict[str, StepFailure]
) -> tuple[Arrays, dict[str, StepFailure]]:
    """Return the result's scores, and the failure of each metric that has no score."""
    if result.score_step.key not in failures:
        return read_arrays(store.get_step_path(result.score_step)), {}
    arrays: Arrays = {}
    metric_failures = {}
    for name, step in split_score_step(result.score_step).items():
        if step.key in failures:
            metric_failures[name] = failures[step.key]
        else:
            arrays |= read_arrays(store.get_step_path(step))
    return arrays, metric_failures


def _convert_score(value: Any) -> float | None:
    return value.item() if math.isfinite(value) else None


def _sum_costs(store: Store, result: ResultSteps) -> Scores:
    """The cost covers the features, cached or not, the fit and this clustering, but not the scoring."""
    costs = read_costs(store.get_step_path(result.cluster_step)).values()
    if any(math.isnan(cost["seconds"]) for cost in costs):  # imported domains, or a debug run
        return {}
    return {
        "seconds": round(sum(cost["seconds"] for cost in costs), 3),
        "peak_mb": round(max(cost["peak_mb"] for cost in costs)),
    }
