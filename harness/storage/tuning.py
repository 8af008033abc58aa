"""Choose each tuned method's configuration for each scored sample, and derive the tuned results."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.inputs.method_grid import MethodGrid, format_entry_name, get_changed_parameters, get_parameters
from tissuebench.harness.planning.plan import Plan, Trial
from tissuebench.harness.steps.correction import CORRECTION_LABEL
from tissuebench.reports.schema import ResultRecord, ResultRow
from tissuebench.reports.statistics.leaderboard import FAILURE_ARI


class Choice(NamedTuple):
    """The configuration that the tuning samples chose for one method, scored sample and track."""

    configuration: str
    sample: str
    split: str
    revealed: float | None


def choose_configurations(plan: Plan, records: list[ResultRecord]) -> set[Choice]:
    """Choose the candidate with the highest native ARI, averaged over seeds and then over the tuning samples.

    A failed trial counts as on the leaderboard. A tuning sample counts only if every candidate has a score on it. Of
    equally good candidates, the default is chosen, and otherwise the first.

    Args:
        plan: A plan with a tuning split.
        records: The results, at least those on the tuning samples. No score of a sample affects its own choice.

    Returns:
        The choices. There is none where the method has no score on any of the tuning samples.
    """
    assert plan.tuning_split
    rows = pd.DataFrame([record["row"] for record in records])
    rows = rows.query("clustering == 'native' and status != 'skipped' and fault != 'environment'")
    rows = rows.assign(ari=rows["ari"].astype(float).where(rows["status"] == "ok", FAILURE_ARI))
    choices = set()
    for (method_name, split, revealed), method_rows in rows.groupby(["method", "split", "revealed"], dropna=False):
        grid = plan.grids[method_name]
        if not grid.is_swept:
            continue
        candidates = [
            format_entry_name(method) for method in sorted(grid.candidates, key=grid.is_default, reverse=True)
        ]
        scores = method_rows.groupby(["sample", "configuration"])["ari"].mean().unstack().reindex(columns=candidates)
        for sample_name, tuning_names in plan.tuning_split.tuning_samples.items():
            tuning_scores = scores.reindex(list(tuning_names)).dropna()
            if len(tuning_scores):
                best_configuration = str(tuning_scores.mean().idxmax())
                choices.add(Choice(best_configuration, sample_name, split, None if pd.isna(revealed) else revealed))
    return choices


def is_deferred(plan: Plan, trial: Trial) -> bool:
    """Whether `trial` runs only if its configuration is chosen: a candidate on a sample that chooses nothing."""
    split = plan.tuning_split
    if split is None or split.is_cross_validated or split.get_role(trial.sample.name) == "tune":
        return False
    return not plan.grids[trial.method.name].is_default(trial.method)


def is_chosen(trial: Trial, choices: set[Choice]) -> bool:
    """Whether `choices` has the configuration of `trial` for its sample and track."""
    track = trial.track
    return Choice(format_entry_name(trial.method), trial.sample.name, track.split, track.revealed_fraction) in choices


def derive_tuned_records(plan: Plan, records: list[ResultRecord], choices: set[Choice]) -> Iterator[ResultRecord]:
    """Yield a copy of each of `records` that `choices` selects, under the tuned method's entry name and new ids."""
    for record in records:
        row = record["row"]
        if Choice(row["configuration"], row["sample"], row["split"], row["revealed"]) in choices:
            tuned_row: ResultRow = {
                **row,
                "result_id": compute_hash(row["result_id"], "tuned"),
                "trial_id": compute_hash(row["trial_id"], "tuned"),
                "entry": _format_tuned_name(plan.grids[row["method"]], row),
                "tuning": "tuned",
            }
            yield {**record, "row": tuned_row}


def _format_tuned_name(grid: MethodGrid, row: ResultRow) -> str:
    """Return "NAME (tuned)", with the budget and the changed parameters that all candidates share."""
    first_values = get_parameters(grid.candidates[0])
    changed_names = get_changed_parameters(grid.candidates[0])
    parts = [
        value if name == "budget" else f"{name}={value}"
        for name, value in first_values.items()
        if (name == "budget" or name in changed_names)
        and all(get_parameters(method)[name] == value for method in grid.candidates)
    ]
    variants = [row["variant"], CORRECTION_LABEL if row["batch_corrected"] else ""]
    return f"{grid.candidates[0].name} ({', '.join(filter(None, ['tuned', *parts, *variants]))})"
