"""Group results into leaderboards, and rank the entries of each on the same samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tissuebench.metrics.registry import METRICS
from tissuebench.reports import label_free
from tissuebench.reports.statistics.entries import get_k_rules, infer_target_k
from tissuebench.reports.statistics.originals import select_original_results
from tissuebench.reports.statistics.ranking import Ranking
from tissuebench.reports.statistics.uncertainty import PairedScores
from tissuebench.reports.table_formats import format_count

SEMI_SUPERVISED_CONTROL = "nearest-label"
FAILURE_ARI = 0.0  # chance level; a constant, so that no other method's result changes a score
K_RULE_TITLES = {"method": "K chosen by each method", "shared": "one automatic K for all methods"}
RANK_COLUMNS = ["rank", "low", "high", "p", "ari_min", "ari_max"]


@dataclass(frozen=True)
class Leaderboard:
    """The entries of one data set, track, split and K.

    Attributes:
        title: The display name.
        curve_title: `title` without the fraction of revealed labels.
        setting: `title` without the data set.
        table: A row for each entry, best first. It has the mean of each score, and the columns of `count_trials` and
            of `Ranking.build_columns`.
        results: The rows of `results.csv` that it covers.
        scored_results: The native results that count in the means. A failure has the ARI `FAILURE_ARI`.
        ranked: Whether the samples have labels, without which no entry has a rank.
        scores: The ARI of each entry on each sample or seed, or None if nothing is ranked.
        conclusion: Sentences on which method is best.
        notes: Sentences that explain the table.
        is_primary: Whether it covers all samples. The others rank the entries that ran on a subset.
    """

    title: str
    curve_title: str
    setting: str
    table: pd.DataFrame
    results: pd.DataFrame
    scored_results: pd.DataFrame
    ranked: bool
    scores: PairedScores | None
    conclusion: str
    notes: list[str]
    is_primary: bool

    @property
    def dataset(self) -> str:
        """The name of the data set."""
        return str(self.results["dataset"].iloc[0])

    @property
    def score_column(self) -> str:
        """The column that orders `table`."""
        return "ari" if self.ranked else "coherence"

    @property
    def is_semi_supervised(self) -> bool:
        """Whether it is on the semi-supervised track."""
        return _is_semi_supervised(self.results)

    def get_typical_results(self, sample_name: str) -> list[pd.Series]:
        """Return the `get_typical_result` of each entry that succeeded on a sample, best entry first."""
        rows = self.results[self.results["sample"] == sample_name].query("status == 'ok' and clustering == 'native'")
        rows_by_entry = dict(list(rows.groupby("entry")))
        return [get_typical_result(rows_by_entry[entry]) for entry in self.table.index if entry in rows_by_entry]


@dataclass(frozen=True)
class _Group:
    """What the leaderboards of one data set, track, split and K have in common."""

    title: str
    curve_title: str
    setting: str
    has_labels: bool
    mean_columns: list[str]


def get_typical_result(rows: pd.DataFrame) -> pd.Series:
    """Return the row nearest the mean ARI, or without labels the mean coherence. Of several, it has the lowest seed."""
    score_columns = (rows[name].to_numpy(float) for name in ("ari", "coherence") if name in rows)
    values = next((scores for scores in score_columns if not np.isnan(scores).all()), np.zeros(len(rows)))
    distances = np.abs(values - np.nanmean(values)).round(12)  # two seeds are equally near, up to rounding
    return rows.iloc[np.lexsort((rows["seed"], distances))[0]]


def build_leaderboards(results: pd.DataFrame, measures: Sequence[str] = ()) -> Iterator[Leaderboard]:
    """Build the leaderboards of a run.

    Results are grouped by data set, track and split. Each K of a list, each rule for choosing K, cell-type labels and
    unlabelled samples also form separate groups. Perturbed copies, the samples that chose parameters, and the
    candidates of a tuned method are left out.

    Args:
        results: The rows of `results.csv`.
        measures: The names of columns to average besides the built-in metrics.

    Yields:
        For each group, the primary leaderboard, which ranks the entries that have a result on all its samples. Then one
        for each other set of samples that an entry covers, with every entry that covers that set.
    """
    mean_columns = list(dict.fromkeys([*METRICS, "stability", *measures, "k_found", "seconds"]))
    results = select_original_results(results)
    results = results.assign(**{name: np.nan for name in [*mean_columns, "developed_on"] if name not in results})
    results = results.assign(**{name: "" for name in ("fault", "role", "tuning") if name not in results})
    results = results[(results["role"] != "tune") & (results["tuning"] != "candidate")]
    results = results.assign(
        k_rule=get_k_rules(results),
        k_target=infer_target_k(results),
        follows_sections=results["follows_sections"].isin([True]) if "follows_sections" in results else False,
    )
    has_split = results["split"] != ""
    has_several_k = results.groupby("sample")["k_requested"].transform("nunique") > 1
    has_labels = results.groupby("sample")["n_scored"].transform("max") > 0
    k_texts = ("K = " + results["k_requested"].astype(str)).where(has_several_k, "")
    title_parts = [
        results["dataset"],
        results["track"],
        (results["split"] + " split").where(has_split, ""),
        results["revealed"].map(", {:.0%} revealed".format).where(has_split, ""),
        results["k_rule"].map(K_RULE_TITLES).fillna(k_texts),
        results["label_kind"].map({"domains": "", "cell types": "labels are cell types"}).where(has_labels, ""),
        has_labels.map({True: "", False: "no labels"}),
    ]
    for (dataset, track, split, revealed, *qualifiers), rows in results.groupby(title_parts, sort=False):
        if (rows["status"] != "skipped").any():
            group = _Group(
                title=" · ".join(filter(None, [dataset, track, split + revealed, *qualifiers])),
                curve_title=" · ".join(filter(None, [dataset, track, split, *qualifiers])),
                setting=" · ".join(filter(None, [track, split + revealed, *qualifiers])),
                has_labels=bool(has_labels[rows.index[0]]),
                mean_columns=mean_columns,
            )
            yield from _build_group_leaderboards(group, rows)


def _build_group_leaderboards(group: _Group, results: pd.DataFrame) -> Iterator[Leaderboard]:
    counted_results = select_counted_results(results, group.has_labels)
    native_results = counted_results.query("clustering == 'native'")
    coverage = {entry: frozenset(rows["sample"]) for entry, rows in native_results.groupby("entry", sort=False)}
    all_samples = frozenset(native_results["sample"])
    for samples in sorted(dict.fromkeys([all_samples, *coverage.values()]), key=len, reverse=True):
        entries = [entry for entry, covered_samples in coverage.items() if samples <= covered_samples]
        compared_results = _select_results(counted_results, entries, samples)
        if samples == all_samples:
            leaderboard = _build_leaderboard(group, results, compared_results)
            if partial_entries := [entry for entry in coverage if entry not in entries]:
                leaderboard.notes.append(
                    f"Compared in a table below, on the samples that each ran on: {', '.join(partial_entries)}."
                )
            yield leaderboard
        else:
            first_entry, *other_entries = (entry for entry in entries if coverage[entry] == samples)
            names = f"{first_entry} and {format_count(len(other_entries), 'other')}" if other_entries else first_entry
            subset_suffix = f" · the {len(samples)} of {len(all_samples)} samples that {names} ran on"
            yield _build_leaderboard(group, _select_results(results, entries, samples), compared_results, subset_suffix)


def _select_results(results: pd.DataFrame, entries: list[str], samples: frozenset[str]) -> pd.DataFrame:
    return results[results["entry"].isin(entries) & results["sample"].isin(samples)]


def select_counted_results(results: pd.DataFrame, has_labels: bool) -> pd.DataFrame:
    """Drop the rows that are no evidence about their method: skips, environment faults and failures of the ARI."""
    is_unscored = has_labels & (results["status"] == "ok") & results["ari"].isna()
    return results[(results["status"] != "skipped") & (results["fault"] != "environment") & ~is_unscored]


def _build_leaderboard(
    group: _Group, results: pd.DataFrame, compared_results: pd.DataFrame, subset_suffix: str = ""
) -> Leaderboard:
    """List the entries of `results`, and score those of `compared_results`. A primary one has no `subset_suffix`."""
    if group.has_labels:
        succeeded_mask = compared_results["status"] == "ok"
        compared_results = compared_results.assign(ari=compared_results["ari"].where(succeeded_mask, FAILURE_ARI))
    trials = compared_results[compared_results["clustering"] == "native"]
    matched_results = compared_results[compared_results["clustering"] == "matched"]
    table = _build_table(results, trials, matched_results, group.mean_columns)
    scores = None
    if trials.empty:
        conclusion = "No method has a result on every sample."
        notes = []
    else:
        notes = _annotate_table(table, results, trials)
        if group.has_labels:
            table = sort_by_ari(table)
            scores = PairedScores.from_trials(trials, "ari")
            is_eligible = (table["uses_labels"] == _is_semi_supervised(results)) & (table["tuning"] != "sweep")
            ranking = Ranking(scores, table[table["ari"].notna() & is_eligible])
            table[RANK_COLUMNS] = ranking.build_columns()[RANK_COLUMNS].reindex(table.index)
            notes += ranking.list_notes()
            conclusion = ranking.format_conclusion()
        else:
            table = table.sort_values("coherence", ascending=False, kind="stable")
            conclusion = label_free.format_recommendation(table, trials)
            notes.append(
                "Nothing is ranked without labels. PAS and CHAOS reward any smooth map, including a control's."
            )
        notes += list_rule_notes(table, trials["sample"].nunique())
    return Leaderboard(
        title=group.title + subset_suffix,
        curve_title=group.curve_title + subset_suffix,
        setting=group.setting + subset_suffix,
        table=table,
        results=results,
        scored_results=trials,
        ranked=group.has_labels,
        scores=scores,
        conclusion=conclusion,
        notes=notes,
        is_primary=not subset_suffix,
    )


def _build_table(
    results: pd.DataFrame, trials: pd.DataFrame, matched_results: pd.DataFrame, mean_columns: list[str]
) -> pd.DataFrame:
    """Return the trial counts and the mean scores of each entry, unsorted and unranked."""
    covers_all_samples = matched_results.groupby("entry")["sample"].transform("nunique") == trials["sample"].nunique()
    table = count_trials(results.query("clustering == 'native'"))
    table = table.join(_compute_entry_means(trials.query("status == 'ok'"), mean_columns).astype(float))
    table["ari"] = _compute_entry_means(trials, ["ari"])["ari"]  # this mean includes the failures
    table["matched_ari"] = _compute_entry_means(matched_results[covers_all_samples], ["ari"])["ari"]
    table["peak_mb"] = trials.groupby("entry")["peak_mb"].max()
    table["developed_on"] = trials[trials["developed_on"].eq(True)].groupby("entry")["sample"].nunique()
    table[RANK_COLUMNS] = np.nan
    return table


def _annotate_table(table: pd.DataFrame, results: pd.DataFrame, trials: pd.DataFrame) -> list[str]:
    """Add the columns that the track needs to `table`, and return the notes on its means."""
    seed_counts = trials.groupby("entry")["seed"].nunique()
    seeds = format_count(seed_counts.max(), "seed")
    if seed_counts.min() < seed_counts.max():
        seeds = f"{seed_counts.min()} to {seeds}"
    notes = [f"Scores are means over {seeds}, then {format_count(trials['sample'].nunique(), 'sample')}."]
    if table["not_run"].any():
        notes.append("A trial that was not run, because of a fault of the environment, is not scored.")
    if _is_semi_supervised(results):
        notes += _add_control_gain(table)
    if results["ilisi"].notna().any():
        notes.append("iLISI and batch silhouette are 1 when the sections mix, as they also do in noise.")
    return notes


def sort_by_ari(table: pd.DataFrame) -> pd.DataFrame:
    """Sort best first. An entry that failed every trial follows all that have a result, and sweeps come last."""
    always_failed_mask = table["ari"].notna() & (table["done"] == 0)
    sort_keys = table.assign(ari=table["ari"].mask(always_failed_mask, -np.inf), is_sweep=table["tuning"] == "sweep")
    sort_keys = sort_keys.sort_values(["is_sweep", "ari", "failed"], ascending=[True, False, True], kind="stable")
    return table.reindex(sort_keys.index)


def list_rule_notes(table: pd.DataFrame, sample_count: int) -> list[str]:
    """Explain the sweeps, tuned entries, failures and marks of a `table` that covers `sample_count` samples."""
    notes = []
    has_ranks = table["rank"].notna().any()
    if has_ranks and (table["tuning"] == "sweep").any():
        notes.append(
            "Of several parameter values, only the default is ranked. The others are a sensitivity analysis, because "
            "the best would be chosen on these samples. --cross-validate or --tune-on ranks a tuned entry."
        )
    if (table["tuning"] == "tuned").any():
        notes.append("A tuned entry is scored only on samples that did not choose its parameters.")
    if has_ranks and table["failed"].any():
        notes.append(
            "A failed trial counts as an ARI of 0, and is left out of the other means. Its method never ties with a "
            "better one, and ranks last if it failed every trial."
        )
    if table["follows_sections"].any():
        notes.append("A method marked 'follows sections' separates the sections, and not the tissue within them.")
    for entry, count in table["developed_on"].dropna().items():
        notes.append(f"† {entry} was developed on {count:.0f} of the {sample_count} samples, which favours it.")
    return notes


def _add_control_gain(table: pd.DataFrame) -> list[str]:
    """Add `gain` to a semi-supervised `table`, mark its label-free entries, and return the notes on both."""
    notes = ["Only hidden labels are scored."]
    for control in table.index[table["method"] == SEMI_SUPERVISED_CONTROL][:1]:
        table["gain"] = table["ari"] - table.loc[control, "ari"]
        notes.append(f"Gain is the ARI above that of {control}, which uses no expression.")
    if not table["uses_labels"].all():
        table["kind"] = table["kind"].where(table["uses_labels"], table["kind"] + ", label-free")
        notes.append("Label-free methods are shown on the same hidden spots, and not ranked.")
    return notes


def count_trials(native_results: pd.DataFrame) -> pd.DataFrame:
    """Summarise native rows of a `Leaderboard.results`.

    Returns:
        By entry, the number of `trials`, and of those `done`, `failed`, `not_run` and with an `other_k`; its `method`,
        `kind`, `uses_labels` and `tuning`; and whether any of its results `follows_sections`.
    """
    succeeded_mask = native_results["status"] == "ok"
    not_run_mask = native_results["fault"] == "environment"
    other_k_mask = (native_results["k_found"] != native_results["k_target"]).fillna(False).astype(bool)
    indicators = pd.DataFrame(
        {
            "done": succeeded_mask,
            "failed": ~succeeded_mask & ~not_run_mask & (native_results["status"] != "skipped"),
            "not_run": not_run_mask,
            "trials": 1,
            "other_k": succeeded_mask & other_k_mask,
        }
    )
    counts = indicators.groupby(native_results["entry"], sort=False).sum()
    by_entry = native_results.groupby("entry")
    counts["follows_sections"] = by_entry["follows_sections"].any()
    return counts.join(by_entry[["method", "kind", "uses_labels", "tuning"]].first())


def _compute_entry_means(results: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Average over the seeds, and then over the samples."""
    return results.groupby(["entry", "sample"])[columns].mean().groupby("entry").mean()


def _is_semi_supervised(results: pd.DataFrame) -> bool:
    return bool(results["track"].iloc[0] == "semi-supervised")
