"""The columns of the leaderboards and of the overall tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tissuebench.reports.columns import (
    HEADINGS,
    SCORE_HEADINGS,
    SPREAD_NAME,
    Column,
    Heading,
    drop_empty_columns,
    get_heading,
)
from tissuebench.reports.statistics.leaderboard import Leaderboard
from tissuebench.reports.statistics.overall import OverallRanking
from tissuebench.reports.statistics.ranking import format_p_value
from tissuebench.reports.statistics.uncertainty import PairedScores
from tissuebench.reports.table_formats import MISSING_CELL, format_numbers, join_names

RANKED_COLUMNS = ("rank", "method", "kind", "ari", SPREAD_NAME, "gain", "p", "matched_ari", "spari", "nmi", "stability")
UNRANKED_COLUMNS = ("method", "kind", "coherence", "stability", "rogue", "pas", "chaos")
OVERALL_COLUMNS = ("rank", "method", "ari", SPREAD_NAME, "p", "mean_rank")
FOLLOWS_SECTIONS_MARK = " [follows sections]"


def build_leaderboard_columns(leaderboard: Leaderboard, names: Sequence[str] = ()) -> list[Column]:
    """Return the columns `names` of `leaderboard` that are not empty. By default, those of its main table."""
    if not names:
        results = leaderboard.results
        has_chosen_k = (results["k_requested"].isna() | results.get("k_from_range", False)).any()
        names = [*(RANKED_COLUMNS if leaderboard.ranked else UNRANKED_COLUMNS), "ilisi", "batch_silhouette"]
        names = [*names, *(["k_found"] if has_chosen_k else []), "seconds", "peak_mb", "trials"]
    return _build_columns(leaderboard.table, leaderboard.scores, names)


def build_score_columns(leaderboard: Leaderboard, measures: Sequence[str]) -> list[Column]:
    """Return every score of the entries: the built-in ones, and any others in the manifest's `measures`."""
    names = [name for name in dict.fromkeys([*SCORE_HEADINGS, *measures]) if name not in ("seconds", "peak_mb")]
    return build_leaderboard_columns(leaderboard, names)


def build_section_columns(leaderboard: Leaderboard, sections: pd.DataFrame) -> list[Column]:
    """Return the mean ARI in each section, from the rows of `sections.csv`. It is empty unless fits are joint."""
    sections = sections[sections["result_id"].isin(leaderboard.scored_results["result_id"])]
    if sections.empty or not leaderboard.ranked:
        return []
    entries = sections["result_id"].map(leaderboard.scored_results.set_index("result_id")["entry"])
    means = sections.assign(entry=entries).astype({"ari": float}).pivot_table("ari", "entry", "section", sort=False)
    return [_build_method_column(leaderboard.table), *_build_ari_columns(means.reindex(leaderboard.table.index))]


def build_overall_columns(overall: OverallRanking, names: Sequence[str] = ()) -> list[Column]:
    """Return the columns `names` of `overall`, or the default ones, followed by the ARI on each data set."""
    scores = overall.ranking.scores
    if not names:  # without an interval, the data sets' own columns show the spread
        names = [name for name in OVERALL_COLUMNS if name != SPREAD_NAME or scores.is_testable]
        names += ["trials"] if (overall.table["done"] < overall.table["trials"]).any() else []
    return [*_build_columns(overall.table, scores, names), *_build_ari_columns(overall.dataset_scores)]


def build_p_column(heading: Heading, p_values: pd.Series) -> Column:
    """Return a column of `p_values`."""
    texts = p_values.map(lambda p_value: MISSING_CELL if pd.isna(p_value) else format_p_value(p_value))
    return Column(heading, p_values, texts=texts)


def list_column_notes(trials: pd.DataFrame, columns: Sequence[Column]) -> list[str]:
    """Say which of `columns` are not means over all samples of `trials`, the native results behind them."""
    names = [column.name for column in columns]
    notes = ["Peak MB is the maximum over the trials."] if "peak_mb" in names else []
    score_names = [name for name in names if name in trials and name not in ("ari", "method", "kind", "peak_mb")]
    sample_count = trials["sample"].nunique()
    trials = trials[trials["status"] == "ok"]
    has_scores = trials[score_names].notna().groupby([trials["entry"], trials["sample"]], sort=False).any()
    headings_by_coverage: dict[str, list[str]] = {}
    for name, counts in has_scores.groupby("entry", sort=False).sum().items():
        present_counts = counts[counts > 0]
        partial_counts = present_counts[present_counts < sample_count]
        if len(partial_counts) == len(present_counts) and partial_counts.nunique() == 1:
            coverage = f"only {partial_counts.iloc[0]} of the {sample_count} samples"
        elif len(partial_counts):
            entries = join_names([f"{entry} ({count})" for entry, count in partial_counts.items()])
            coverage = f"fewer than the {sample_count} samples for {entries}"
        else:
            continue
        headings_by_coverage.setdefault(coverage, []).append(get_heading(name).text)
    for coverage, headings in headings_by_coverage.items():
        notes.append(f"{join_names(headings)} {'cover' if len(headings) > 1 else 'covers'} {coverage}.")
    return notes


def _build_columns(table: pd.DataFrame, scores: PairedScores | None, names: Sequence[str]) -> list[Column]:
    columns = []
    for name in names if "method" in names else ["method", *names]:
        if name == "method":
            columns.append(_build_method_column(table))
        elif name == "rank":
            tie_marks = table["rank"].dropna().duplicated(keep=False).map({True: "=", False: ""})
            texts = tie_marks.reindex(table.index).fillna("").astype(object) + format_numbers(table["rank"], ".0f")
            columns.append(Column(HEADINGS[name], table[name].astype("Int64"), texts=texts, name=name))
        elif name == "p":
            columns.append(build_p_column(HEADINGS[name], table[name]))
        elif name == "trials":
            texts = pd.Series(list(map(_format_trial_counts, table.itertuples())), table.index)
            columns.append(Column(HEADINGS[name], texts, name=name))
        elif name == SPREAD_NAME and scores:
            columns.append(_build_spread_column(table, scores))
        elif name in table:
            columns.append(Column(get_heading(name), table[name], name=name))
    return drop_empty_columns(columns)


def _build_method_column(table: pd.DataFrame) -> Column:
    marks = table["developed_on"].notna().map({True: " †", False: ""})
    marks += table["follows_sections"].map({True: FOLLOWS_SECTIONS_MARK, False: ""})
    return Column(HEADINGS["method"], table.index.to_series(), texts=table.index + marks, name="method")


def _build_spread_column(table: pd.DataFrame, scores: PairedScores) -> Column:
    if scores.is_testable:
        description = f"The interval of the mean ARI {scores.scope}. Ties depend on paired differences, not on overlap."
        return Column(Heading("95% interval", description, "higher", "z.2f"), table["low"], table["high"])
    description = f"The lowest and the highest ARI of the {len(scores.table)} {scores.row_noun}."
    if scores.unit == "seeds":
        description += " It shows how much a rerun varies, and nothing about other tissue."
    heading = Heading(f"Range over {scores.row_noun}", description, "higher", "z.2f")
    return Column(heading, table["ari_min"], table["ari_max"])


def _build_ari_columns(means: pd.DataFrame) -> list[Column]:
    return [Column(Heading(str(name), f"The ARI on {name}.", "higher"), values) for name, values in means.items()]


def _format_trial_counts(row: Any) -> str:
    counts = {"failed": row.failed, "not run": row.not_run, "with another K": row.other_k}
    return ", ".join([f"{row.done}/{row.trials}", *(f"{count} {state}" for state, count in counts.items() if count)])
