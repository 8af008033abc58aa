"""Compare a run with its reproduction: the partitions, the scores, the ranking and the environments."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tissuebench.harness.planning.planner import COST_COLUMNS
from tissuebench.harness.reproduce.audit import audit_outputs
from tissuebench.harness.reproduce.selection import Selection
from tissuebench.harness.storage.run import Run
from tissuebench.metrics.agreement import ari
from tissuebench.metrics.registry import EMBEDDING_METRICS, INTEGRATION_METRICS, LABEL_METRICS
from tissuebench.reports.schema import Manifest, MethodRecord
from tissuebench.reports.statistics.leaderboard import build_leaderboards

Row = dict[Any, Any]  # a row of `Run.results`

MIN_EQUIVALENT_ARI = 0.95
LABEL_SCORE_TOLERANCE = 1e-8
SCORE_TOLERANCE = 1e-3  # for the scores that involve floating-point linear algebra
VERDICTS = ("different", "unverifiable", "equivalent", "identical")  # a trial gets the first among its results
TRIAL_COLUMNS = ["sample", "entry", "split", "revealed", "seed"]
RESULT_COLUMNS = ["sample", "configuration", "split", "revealed", "seed", "k_requested", "clustering"]
GROUPING_COLUMNS = ["entry", "dataset", "donor", "role", "tuning"]  # a reproduction does not tune, and copies these
EMBEDDING_DEPENDENT_METRICS = {*EMBEDDING_METRICS, *INTEGRATION_METRICS, "gini", "trajectory"}
OPTIONAL_PACKAGES = {"scanorama": "scanorama"}  # by method name; the method is skipped where it is not installed


class Comparison:
    """The outcome of `tissuebench reproduce`.

    Args:
        selection: The recorded results.
        reproduced_run: Their recomputation, or None if nothing could be computed.
        recorded_names: The recorded name of each configuration of `reproduced_run`.
        method_errors: Why a method was not recomputed, by name.
        sample_errors: Why a sample was not recomputed, by name.

    Attributes:
        trials: A row for each trial, with the `TRIAL_COLUMNS`, `verdict` and `note`.
        rank_changes: A line for each leaderboard whose ranking changed.
        modified_files: The published files that do not match the store.
        unchecked_files: The files of a report that another version wrote, which cannot be checked.
        environment_differences: A line for each difference, or None if nothing could be computed.
    """

    def __init__(
        self,
        selection: Selection,
        reproduced_run: Run | None,
        recorded_names: dict[str, str],
        method_errors: dict[str, str],
        sample_errors: dict[str, str],
    ) -> None:
        recorded_run = selection.run
        results = reproduced_run.results if reproduced_run else recorded_run.results[:0]
        results = results.assign(configuration=results["configuration"].map(recorded_names))
        reproduced_by_key = {_get_result_key(row): row for row in results.to_dict("records")}
        verdict_rows = []
        recorded_rows = []
        reproduced_rows = []
        for recorded in selection.rows.to_dict("records"):
            reproduced = reproduced_by_key.get(_get_result_key(recorded))
            if recorded["status"] == "skipped" and (not reproduced or reproduced["status"] == "skipped"):
                continue
            is_data_missing = recorded["sample"] in sample_errors
            note = "Its data is not available." if is_data_missing else method_errors.get(recorded["method"])
            verdict = "unverifiable"
            if reproduced_run and not note:
                verdict, note = _compare_results(recorded_run, recorded, reproduced_run, reproduced)
            verdict_rows.append({name: recorded[name] for name in TRIAL_COLUMNS} | {"verdict": verdict, "note": note})
            if reproduced and verdict != "unverifiable":
                recorded_rows.append(recorded)
                reproduced_rows.append(reproduced | {name: recorded[name] for name in GROUPING_COLUMNS})
        verdicts = pd.DataFrame(verdict_rows, columns=[*TRIAL_COLUMNS, "verdict", "note"])
        verdicts = verdicts.sort_values("verdict", key=lambda column: column.map(VERDICTS.index), kind="stable")
        self.trials = verdicts.drop_duplicates(TRIAL_COLUMNS).sort_index()
        self.sample_errors = sample_errors
        self.rank_changes = list(_find_rank_changes(recorded_rows, reproduced_rows)) if recorded_rows else []
        audit = audit_outputs(recorded_run)
        self.modified_files = audit.modified_files
        self.unchecked_files = audit.unchecked_files
        self.environment_differences = (
            list(_compare_environments(recorded_run.manifest, reproduced_run.manifest, recorded_names))
            if reproduced_run
            else None
        )

    @property
    def is_reproduced(self) -> bool:
        """Whether no trial is different, no ranking changed, and every published file matches the store."""
        return not (self.rank_changes or self.modified_files or (self.trials["verdict"] == "different").any())

    @property
    def exit_status(self) -> int:
        """1 if something differs; else 2 if data is missing or has changed, or nothing could be computed; else 0."""
        if not self.is_reproduced:
            return 1
        return 2 if self.sample_errors or self.environment_differences is None else 0

    def format_summary(self) -> str:
        """Return the text that `tissuebench reproduce` prints."""
        differences = self.environment_differences
        lines = [""]
        for row in self.trials.itertuples():
            split = f", {row.split} {row.revealed:.0%}" if row.split else ""
            lines.append(f"{row.verdict:<12}  {row.entry} on {row.sample}{split}, seed {row.seed}  {row.note}".rstrip())
        if differences is not None:
            lines += ["", "The environments differ:" if differences else "The environments are the same."]
            lines += [f"  {line}" for line in differences]
        counts = self.trials["verdict"].value_counts()
        lines += ["", ", ".join(f"{counts.get(verdict, 0)} {verdict}" for verdict in reversed(VERDICTS)) + "."]
        lines += self.rank_changes or [
            "Nothing could be computed." if differences is None else "The ranking is the same."
        ]
        lines += [f"Not checked: {name}. {error}" for name, error in self.sample_errors.items()]
        lines += [f"{name} does not match the store." for name in self.modified_files]
        if self.modified_files:
            lines.append("Each was changed after it was written. 'tissuebench report' writes the outputs again.")
        elif self.unchecked_files:
            lines.append("The tables outside the report match the store.")
        else:
            lines.append("The published files match the store.")
        if self.unchecked_files:
            lines.append(
                f"Not checked: {len(self.unchecked_files)} of the report's files, which another version of tissuebench "
                "wrote. Run 'tissuebench report' to get a report that follows from the store."
            )
        return "\n".join(lines)


def _get_result_key(row: Row) -> tuple[Any, ...]:
    return (*(None if pd.isna(row[name]) else row[name] for name in RESULT_COLUMNS), row.get("k_rule") == "shared")


def _compare_results(recorded_run: Run, recorded: Row, reproduced_run: Run, reproduced: Row | None) -> tuple[str, str]:
    """Return the verdict on one result, and a note on the difference."""
    if reproduced is None:
        return "different", "It is not part of the run any more."
    statuses = (recorded["status"], reproduced["status"])
    if statuses != ("ok", "ok"):
        package = OPTIONAL_PACKAGES.get(recorded["method"])
        lacks_package = package and any(
            package not in run.manifest["packages"] for run in (recorded_run, reproduced_run)
        )
        is_environment_fault = "environment" in (recorded["fault"], reproduced["fault"])
        is_comparable = "ok" in statuses and not (is_environment_fault or lacks_package)
        note = f"It was {statuses[0]}, and is {statuses[1]}. {reproduced['message'] or recorded['message']}"
        return "different" if is_comparable else "unverifiable", note

    recorded_domains = recorded_run.read_domains(recorded["result_id"])
    reproduced_domains = reproduced_run.read_domains(reproduced["result_id"])
    if len(recorded_domains) != len(reproduced_domains):
        return "different", "The recorded domains are not those of this sample."
    if not _is_same_partition(recorded_domains, reproduced_domains):
        agreement = ari(recorded_domains, reproduced_domains)
        note = f"ARI {agreement:.3f} between the {recorded['clustering']} partitions"
        return "equivalent" if agreement >= MIN_EQUIVALENT_ARI else "different", note

    recorded_embedding = recorded_run.fitted(recorded["result_id"]).get("embedding", ())
    reproduced_embedding = reproduced_run.fitted(reproduced["result_id"]).get("embedding", ())
    ignored_columns = set(COST_COLUMNS)
    if not np.array_equal(recorded_embedding, reproduced_embedding):
        ignored_columns |= EMBEDDING_DEPENDENT_METRICS
    for name in recorded_run.manifest["measures"]:
        has_failed = recorded["fault"] == "metric" and pd.isna(recorded[name])
        if name in ignored_columns or has_failed or pd.isna(reproduced.get(name)):
            continue
        tolerance = LABEL_SCORE_TOLERANCE if name in LABEL_METRICS else SCORE_TOLERANCE
        if not np.isclose(recorded[name], reproduced[name], rtol=tolerance, atol=tolerance):
            return "different", f"The same partition has {name} {reproduced[name]:.3f}, and not {recorded[name]:.3f}."
    return "identical", ""


def _is_same_partition(first: np.ndarray, second: np.ndarray) -> bool:
    pair_count = len(np.unique(np.c_[first, second], axis=0))
    return pair_count == len(np.unique(first)) == len(np.unique(second))


def _compute_ranks(rows: list[Row]) -> dict[str, pd.Series]:
    """Return the rank of each entry, by leaderboard title."""
    results = pd.DataFrame(rows).astype({"k_requested": "Int64", "k_found": "Int64", "revealed": float})
    return {leaderboard.title: leaderboard.table["rank"].dropna() for leaderboard in build_leaderboards(results)}


def _find_rank_changes(recorded_rows: list[Row], reproduced_rows: list[Row]) -> Iterator[str]:
    reproduced_ranks = _compute_ranks(reproduced_rows)
    for title, old_ranks in _compute_ranks(recorded_rows).items():
        new_ranks = reproduced_ranks.get(title, pd.Series()).reindex(old_ranks.index)
        changed_entries = old_ranks.index[old_ranks != new_ranks]
        if changes := [f"{entry} from {old_ranks[entry]:g} to {new_ranks[entry]:g}" for entry in changed_entries]:
            yield f"The ranking changed on {title}: {', '.join(changes)}."


def _flatten_environment(manifest: Manifest, methods: dict[str, MethodRecord]) -> dict[str, Any]:
    """Return every version, hardware property and method setting of a run, by its display name."""
    values: dict[str, Any] = {
        "Python": manifest["python"],
        "image": manifest["image_digest"],
        "device": manifest["device"],
    }
    values |= {f"tissuebench {name}": value for name, value in manifest["code"].items()}
    values |= manifest["hardware"]
    values |= {name.lower().replace("_", "-"): version for name, version in manifest["packages"].items()}
    for configuration, method in methods.items():
        params = {name: value for name, value in method["params"].items() if name not in method["files"]}
        values |= {f"{configuration}, {name}": value for name, value in params.items()}
        values[f"{configuration}, code"] = method["code_hash"]
        values |= {f"{configuration}, {line}": "present" for line in method.get("versions", ())}
    return values


def _compare_environments(recorded: Manifest, reproduced: Manifest, recorded_names: dict[str, str]) -> Iterator[str]:
    old_values = _flatten_environment(recorded, {name: recorded["methods"][name] for name in recorded_names.values()})
    new_values = _flatten_environment(
        reproduced, {recorded_name: reproduced["methods"][name] for name, recorded_name in recorded_names.items()}
    )
    for name, old_value in old_values.items():
        if name in new_values and old_value != new_values[name]:
            yield f"{name}: was {old_value or 'none'}, is {new_values[name] or 'none'}"
    if removed_names := old_values.keys() - new_values.keys():
        yield f"only in the recorded run: {', '.join(sorted(removed_names))}"
    if added_names := new_values.keys() - old_values.keys():
        yield f"only in the reproduction: {', '.join(sorted(added_names))}"
