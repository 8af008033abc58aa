"""Rank the methods over all data sets, each of which has the same weight."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tissuebench.reports.statistics.entries import remove_variants
from tissuebench.reports.statistics.leaderboard import (
    FAILURE_ARI,
    Leaderboard,
    count_trials,
    list_rule_notes,
    select_counted_results,
    sort_by_ari,
)
from tissuebench.reports.statistics.ranking import Ranking
from tissuebench.reports.statistics.uncertainty import PairedScores

CSV_COLUMNS = ["method", "track", "rank", "mean_rank", "ari", "low", "high", "p", "entry", "leaderboard"]
CSV_COLUMNS += ["datasets", "matched_ari", "spari", "nmi", "stability", "seconds", "peak_mb", "follows_sections"]
MEAN_COLUMNS = ["spari", "nmi", "stability", "seconds"]


@dataclass(frozen=True)
class OverallRanking:
    """The entries of one track, split and K, over the data sets that have those.

    Attributes:
        title: The display name.
        table: A row for each entry, best first, with the `CSV_COLUMNS` except `entry`, and the counts of trials. One
            that lacks a data set, or a sample of one, has no rank and no means.
        dataset_scores: The ARI of each entry on each data set of which it has every sample.
        scored_results: The native results of the ranked entries.
        samples: The `dataset` of each `sample`.
        ranking: The comparisons behind the ranks.
        conclusion: Sentences on which method is best.
        notes: Sentences that explain the table.
        is_primary: Whether it covers all data sets. The others rank the entries that ran on a subset.
    """

    title: str
    table: pd.DataFrame
    dataset_scores: pd.DataFrame
    scored_results: pd.DataFrame
    samples: pd.DataFrame
    ranking: Ranking
    conclusion: str
    notes: list[str]
    is_primary: bool


def has_several_datasets(leaderboards: Sequence[Leaderboard]) -> bool:
    """Whether `leaderboards` rank methods on more than one data set."""
    return len({leaderboard.dataset for leaderboard in leaderboards if leaderboard.ranked}) > 1


def build_overall_rankings(leaderboards: Sequence[Leaderboard]) -> Iterator[OverallRanking]:
    """Combine the ranked `leaderboards` that differ only in their data set.

    Yields:
        For each `setting`, the primary ranking, of the entries that have a result on all its samples. Then one for each
        other set of several data sets that an entry covers, with every entry that covers that set.
    """
    results_by_setting: dict[str, list[pd.DataFrame]] = {}
    for leaderboard in leaderboards:
        if leaderboard.ranked and leaderboard.is_primary:
            results = leaderboard.results
            eligible_mask = (results["tuning"] != "sweep") & (results["uses_labels"] == leaderboard.is_semi_supervised)
            results_by_setting.setdefault(leaderboard.setting, []).append(results[eligible_mask])
    for setting, tables in results_by_setting.items():
        results = pd.concat(tables)
        results = results.assign(entry=remove_variants(results))
        yield from _build_setting_rankings(setting, results)


def build_overall_table(rankings: Sequence[OverallRanking]) -> pd.DataFrame:
    """Return the content of `overall.csv`: the `CSV_COLUMNS` of each primary one of `rankings`."""
    tables = [ranking.table.reset_index()[CSV_COLUMNS] for ranking in rankings if ranking.is_primary]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=CSV_COLUMNS)
    return table.astype({"rank": "Int64"})


def _build_setting_rankings(setting: str, results: pd.DataFrame) -> Iterator[OverallRanking]:
    counted_results = select_counted_results(results, has_labels=True)
    counted_results = counted_results.assign(
        ari=counted_results["ari"].where(counted_results["status"] == "ok", FAILURE_ARI)
    )
    trials = counted_results.query("clustering == 'native'")
    if trials.empty:
        return
    sample_counts = trials.groupby("dataset", sort=False)["sample"].nunique()
    covers_dataset = trials.groupby(["entry", "dataset"])["sample"].nunique().unstack().eq(sample_counts)
    coverage = {entry: frozenset(row.index[row]) for entry, row in covers_dataset.iterrows()}
    all_datasets = frozenset(sample_counts.index)
    for datasets in sorted(dict.fromkeys([all_datasets, *coverage.values()]), key=len, reverse=True):
        entries = [entry for entry, covered_datasets in coverage.items() if datasets <= covered_datasets]
        is_primary = datasets == all_datasets
        if is_primary or len(datasets) > 1:
            names = [name for name in sample_counts.index if name in datasets]
            listed_results = results if is_primary else results[results["entry"].isin(entries)]
            yield _build_ranking(
                setting if is_primary else f"{setting} · only {', '.join(names)}",
                listed_results[listed_results["dataset"].isin(names)],
                counted_results[counted_results["dataset"].isin(names)],
                covers_dataset[names],
                is_primary,
            )


def _build_ranking(
    title: str, results: pd.DataFrame, counted_results: pd.DataFrame, covers_dataset: pd.DataFrame, is_primary: bool
) -> OverallRanking:
    """List the entries of `results`, and rank those for which all of `covers_dataset` is true."""
    trials = counted_results.query("clustering == 'native'")
    dataset_scores = _average_datasets(trials, ["ari"])["ari"].unstack().reindex_like(covers_dataset)
    dataset_scores = dataset_scores.where(covers_dataset)
    ranked_scores = dataset_scores.dropna()
    compared_results = counted_results[counted_results["entry"].isin(ranked_scores.index)]
    ranked_trials = compared_results.query("clustering == 'native'")
    succeeded_trials = ranked_trials.query("status == 'ok'")
    matched_results = compared_results.query("clustering == 'matched'")
    has_every_match = matched_results.groupby("entry")["sample"].transform("nunique") == trials["sample"].nunique()

    table = count_trials(results.query("clustering == 'native'"))
    table = table.assign(track=results["track"].iloc[0], leaderboard=title, datasets=covers_dataset.sum(axis=1))
    table["datasets"] = table["datasets"].fillna(0).astype(int)
    table["ari"] = ranked_scores.mean(axis=1)
    has_success = succeeded_trials.groupby(["entry", "dataset"]).size().unstack().reindex_like(ranked_scores).notna()
    table["mean_rank"] = ranked_scores.where(has_success, -np.inf).rank(ascending=False).mean(axis=1)
    table = table.join(_average_datasets(succeeded_trials, MEAN_COLUMNS).groupby("entry").mean().astype(float))
    table["matched_ari"] = _average_datasets(matched_results[has_every_match], ["ari"]).groupby("entry")["ari"].mean()
    table["peak_mb"] = ranked_trials.groupby("entry")["peak_mb"].max()
    table["developed_on"] = trials[trials["developed_on"].eq(True)].groupby("entry")["sample"].nunique()
    table = sort_by_ari(table)

    dataset_count = covers_dataset.shape[1]
    if dataset_count == 1 and len(ranked_trials):  # as on the data set's own leaderboard
        scores = PairedScores.from_trials(ranked_trials, "ari")
    else:
        scores = PairedScores("data sets", ranked_scores.T, np.arange(dataset_count))
    ranking = Ranking(scores, table[table["ari"].notna()])
    table = table.join(ranking.build_columns())

    notes = ["Scores are means over seeds, then samples, then data sets, so each data set has the same weight."]
    if ranking.entries:
        notes += ranking.list_notes()
    if partial_entries := list(table.index[table["ari"].isna()]):
        notes.append(f"Ranked only on the data that each ran on, in the tables below: {', '.join(partial_entries)}.")
    for variant, rows in results[results["variant"] != ""].groupby("variant"):
        notes.append(f"Marked '{variant}' on some or all data sets: {', '.join(rows['entry'].unique())}.")
    notes += list_rule_notes(table, trials["sample"].nunique())
    return OverallRanking(
        title=title,
        table=table,
        dataset_scores=dataset_scores.reindex(table.index),
        scored_results=ranked_trials,
        samples=trials[["sample", "dataset"]].drop_duplicates(),
        ranking=ranking,
        conclusion=ranking.format_conclusion() if ranking.entries else "No method has a result on every sample.",
        notes=notes,
        is_primary=is_primary,
    )


def _average_datasets(results: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Average over the seeds and then the samples, by `entry` and `dataset`."""
    return results.groupby(["entry", "dataset", "sample"])[columns].mean().groupby(["entry", "dataset"]).mean()
