"""Leaderboards, failures and caveats as text, for the terminal and for the pages."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, cast

import pandas as pd

from tissuebench.datasets.source import K
from tissuebench.reports.columns import Column, get_cells
from tissuebench.reports.leaderboard_columns import build_leaderboard_columns, build_overall_columns, list_column_notes
from tissuebench.reports.robustness_text import (
    format_curve_cells,
    format_failure_summary,
    format_robustness_note,
    list_skipped_perturbations,
)
from tissuebench.reports.schema import Manifest, MergedManifest
from tissuebench.reports.statistics.entries import show_swept_values
from tissuebench.reports.statistics.k_choice import format_recommendation, get_displayed_k, select_displayed_results
from tissuebench.reports.statistics.leaderboard import Leaderboard, build_leaderboards
from tissuebench.reports.statistics.originals import select_original_results, select_original_samples
from tissuebench.reports.statistics.overall import OverallRanking, build_overall_rankings, has_several_datasets
from tissuebench.reports.statistics.robustness import iter_robustness
from tissuebench.reports.table_formats import format_plain_table, join_names

MAX_NAMED_SAMPLES = 6  # in the note on a data set


class RunSummary(Protocol):
    """The attributes that the harness's `Run` and `RunData` have in common."""

    @property
    def manifest(self) -> Manifest | MergedManifest:
        """The content of `manifest.json`."""

    @property
    def results(self) -> pd.DataFrame:
        """The rows of `results.csv`."""


class TableText(NamedTuple):
    """A table of a summary, with its title, its conclusion and its note."""

    title: str
    cells: pd.DataFrame
    conclusion: str
    note: str


def format_summary(run: RunSummary, preferred_k: K | None = None) -> str:
    """Return the tables, failures and caveats of `run`, for a terminal. See `get_displayed_k` for `preferred_k`."""
    lines = []
    samples = select_original_samples(run.manifest["samples"])
    results = show_swept_values(select_displayed_results(run.results, samples, preferred_k))
    leaderboards = list(build_leaderboards(results))
    for table in [*iter_table_texts(leaderboards), *iter_robustness_texts(leaderboards, results)]:
        lines += ["", table.title, format_plain_table(table.cells), *filter(None, [table.conclusion, table.note])]
    lines += ["", *list_skipped_perturbations(samples)]
    lines += [f"{name}: {text}" for name, sample in samples.items() if (text := format_recommendation(sample))]
    for problem in list_problems(run.results).itertuples():
        lines.append(f"{problem.entry} {problem.outcome} on {problem.sample}: {problem.message}")
    return "\n".join([*lines, *list_dataset_notes(run), *list_caveats(run)])


def iter_table_texts(leaderboards: Sequence[Leaderboard]) -> Iterator[TableText]:
    """Yield the overall tables, if there are several data sets, and then the main table of each leaderboard."""
    for overall in build_overall_rankings(leaderboards) if has_several_datasets(leaderboards) else ():
        columns = build_overall_columns(overall)
        note = format_overall_note(overall, columns)
        yield TableText(f"Overall · {overall.title}", get_cells(columns), overall.conclusion, note)
    for leaderboard in leaderboards:
        columns = build_leaderboard_columns(leaderboard)
        note = format_leaderboard_note(leaderboard, columns)
        yield TableText(leaderboard.title, get_cells(columns), leaderboard.conclusion, note)


def iter_robustness_texts(leaderboards: Sequence[Leaderboard], results: pd.DataFrame) -> Iterator[TableText]:
    """Yield a table for each of the curves of `iter_robustness`. The last of each leaderboard has the sentences."""
    for robustness in iter_robustness(leaderboards, results):
        *tables, last_table = (
            TableText(f"{robustness.title} · {curves.label}", format_curve_cells(curves), "", "")
            for curves in robustness.curves
        )
        yield from tables
        yield last_table._replace(
            conclusion=format_failure_summary(robustness), note=format_robustness_note(robustness)
        )


def format_leaderboard_note(leaderboard: Leaderboard, columns: Sequence[Column]) -> str:
    """Return the text below a table of these `columns` of `leaderboard`."""
    return " ".join([*leaderboard.notes, *list_column_notes(leaderboard.scored_results, columns)])


def format_overall_note(overall: OverallRanking, columns: Sequence[Column]) -> str:
    """Return the text below a table of these `columns` of `overall`."""
    return " ".join([*overall.notes, *list_column_notes(overall.scored_results, columns)])


def list_dataset_notes(run: RunSummary) -> list[str]:
    """Say which samples were grouped without naming a data set, and which data sets mix platforms."""
    groups = []
    notes = []
    results = select_original_results(run.results)
    for dataset, names in results.groupby("dataset", sort=False)["sample"].unique().items():
        records = [run.manifest["samples"][name] for name in names]
        if any(record.get("dataset_inferred") for record in records):
            other_count = len(names) - MAX_NAMED_SAMPLES
            members = [*names[:MAX_NAMED_SAMPLES], *([f"{other_count} more"] if other_count > 0 else [])]
            groups.append(dataset if members == [dataset] else f"{dataset} ({', '.join(members)})")
        elif dataset == "local" and len(names) > 1 and "dataset_inferred" not in records[0]:
            notes.append("'local' pools all samples that named no data set, whatever their platform or tissue.")
        platforms = sorted({record.get("platform", "") for record in records} - {""})
        if len(platforms) > 1:
            notes.append(f"{dataset} pools the platforms {join_names(platforms)}.")
    if groups and results["sample"].nunique() > 1:
        basis = "their platform, genes and annotated classes"
        if "merged" in run.manifest:
            basis += " within each run, and by the groups' names across runs"
        notes.append(
            f"Samples that name no data set were grouped by {basis}: {join_names(groups)}. A column 'dataset' in a "
            "sample sheet sets the groups."
        )
    return notes


def list_problems(results: pd.DataFrame) -> pd.DataFrame:
    """Return a row of `results` for each distinct failure or skip of an entry on a sample, with its `outcome`."""
    problems = results.query("fault != '' or (status == 'skipped' and clustering == 'native')")
    is_repeated = problems.duplicated(["entry", "original_sample", "message"])  # on the copies of a sample
    problems = problems[~(is_repeated & (problems["status"] == "skipped"))]
    outcomes = problems["fault"].map({"environment": "was not run", "metric": "lacks a score"})
    problems = problems.assign(outcome=outcomes.fillna(problems["status"]))
    return problems.drop_duplicates(["entry", "sample", "status", "message"])


def list_caveats(run: RunSummary) -> list[str]:
    """Return the warnings that apply to all results of `run`."""
    caveats = list(cast(list[str], run.manifest.get("differences", [])))
    samples = select_original_samples(run.manifest["samples"]).values()
    if simulated_count := sum(sample["simulated"] for sample in samples):
        subject = "All samples" if simulated_count == len(samples) else f"{simulated_count} of {len(samples)} samples"
        caveats.append(
            f"{subject} are simulated. Scores on simulated tissue do not tell which method suits real tissue."
        )
    if any(method["params"].get("budget") == "light" for method in run.manifest["methods"].values()):
        caveats.append("A method marked 'light' has a smaller image encoder than its paper.")
    if (run.results["variant"] == "no image").any():
        caveats.append("A method marked 'no image' ran without the histology that its paper uses.")
    if get_displayed_k(run.manifest["samples"]):
        caveats.append(
            "Leaderboards and maps show each sample at one K: the recommended one, unless 'tissuebench report "
            "--domains K' chooses another. results.csv has every K."
        )
    return caveats
