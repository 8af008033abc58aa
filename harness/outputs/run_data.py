"""Build the run-level input of a report, including the one score that is computed over several trials."""

import pandas as pd

from tissuebench.harness.outputs.merge import RESULT_KEY_COLUMNS, MergedRuns
from tissuebench.metrics.seed_agreement import stability
from tissuebench.reports.inputs import RunData, SampleOutline


def build_run_data(merged: MergedRuns) -> RunData:
    """Collect the tables of `merged`. Its `results` gain the column `stability`.

    Raises:
        InputError: If a stored file is missing or damaged.
    """
    tracebacks = {result_id: merged.get_record(result_id)["traceback"] for result_id in merged.results["result_id"]}
    return RunData(
        manifest=merged.manifest,
        suite_names=tuple(run.manifest["suite"]["name"] for run in merged.runs),
        results=merged.results.assign(stability=compute_stability_column(merged)),
        sections=merged.sections,
        samples={name: _read_sample_outline(merged, name) for name in merged.run_by_sample},
        tracebacks={result_id: traceback for result_id, traceback in tracebacks.items() if traceback},
    )


def compute_stability_column(merged: MergedRuns) -> pd.Series:
    """Return the stability of each row of `merged.results`. It is NaN unless another seed of it also succeeded."""
    score_by_id: dict[str, float] = {}
    succeeded = merged.results.query("status == 'ok' and kind != 'imported'")  # imported domains have no seeds
    group_columns = [column for column in RESULT_KEY_COLUMNS if column != "seed"]
    for _, result_ids in succeeded.groupby(group_columns, dropna=False)["result_id"]:
        if len(result_ids) > 1:
            score_by_id.update(zip(result_ids, stability(list(map(merged.read_domains, result_ids))), strict=True))
    return merged.results["result_id"].map(score_by_id).astype(float)


def _read_sample_outline(merged: MergedRuns, sample_name: str) -> SampleOutline:
    spots = merged.read_spots(sample_name)
    return SampleOutline(
        original_name=merged.run_by_sample[sample_name][1],
        section_names=tuple(spots["section"].cat.categories),
        class_names=tuple(map(str, spots["label"].cat.categories)) if "label" in spots else (),
    )
