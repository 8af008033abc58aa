"""Comparison of methods without labels, and the evidence for it: how well the label-free scores track ARI."""

import pandas as pd

from tissuebench.reports.statistics.entries import get_k_rules, infer_target_k
from tissuebench.reports.statistics.originals import select_original_results

SHORTLIST_LENGTH = 3
MIN_METHOD_COUNT = 5
SIGN_BY_SCORE = {"coherence": 1, "silhouette": 1, "rogue": 1, "stability": 1, "pas": -1, "chaos": -1}  # 1: maximise


def format_recommendation(table: pd.DataFrame, trials: pd.DataFrame) -> str:
    """Name the most coherent methods. Coherence compares only methods that found the same number of domains.

    Args:
        table: A leaderboard's table, by descending coherence.
        trials: The native results that it scores.

    Returns:
        The shortlist, or why there is none.
    """
    succeeded = trials[(trials["status"] == "ok") & (trials["kind"] != "control")]
    if succeeded["entry"].nunique() < 2 or succeeded["coherence"].isna().all():
        return "There are no methods to compare."
    domain_counts = succeeded["k_found"]
    if (get_k_rules(succeeded) == "method").any() and domain_counts.groupby(succeeded["sample"]).nunique().max() > 1:
        return (
            f"The methods chose from {domain_counts.min()} to {domain_counts.max()} domains, and can be compared only "
            f"at equal K. Run again with, for example, --domains {domain_counts.median():.0f}: "
            "fits that do not depend on K are reused."
        )
    comparable = table[table["coherence"].notna() & (table["other_k"] == 0) & (table["failed"] == 0)]
    control_mask = comparable["kind"] == "control"
    control_coherence = comparable.loc[control_mask, "coherence"].max()  # NaN without a control, which excludes nothing
    candidates = comparable[~control_mask & ~(comparable["coherence"] <= control_coherence)]
    shortlist = candidates.index[~candidates["follows_sections"]][:SHORTLIST_LENGTH]
    if shortlist.empty and len(candidates):
        return "The methods that are more coherent than the controls have domains that follow the sections."
    if shortlist.empty:
        return "No method with the requested K is more coherent than the controls, which use no expression."
    return (
        f"Most coherent: {', '.join(shortlist)}. Coherence tracks ARI only roughly, so this is a shortlist and not a "
        "winner: compare the maps and the markers."
    )


def tracking(results: pd.DataFrame) -> pd.DataFrame:
    """Measure how well each label-free score would have selected a method on the annotated samples.

    Only label-free methods that found the requested K are included, and no controls. A sample needs five of them.

    Args:
        results: The rows of `results.csv`.

    Returns:
        A row for each `sample`, `k` and `score`. `methods` is their number, and `spearman` is the score's rank
        correlation with ARI over them. `first` and `shortlist` are the ARI by which the score's first choice, and the
        best of its first three, fall short of the best method. The `score` "any method" stands for a random choice.
    """
    results = select_original_results(results)
    eligible = results.assign(k_target=infer_target_k(results), k_rule=get_k_rules(results)).query(
        "status == 'ok' and clustering == 'native' and split == '' and kind != 'control' and label_kind == 'domains'"
    )
    eligible = eligible[eligible["ari"].notna() & (eligible["k_found"] == eligible["k_target"]).fillna(False)]
    score_names = [name for name in SIGN_BY_SCORE if name in eligible]
    rows = []
    for (sample, k, _), trials in eligible.groupby(["sample", "k_target", "k_rule"], sort=False):
        means = trials.groupby("entry")[["ari", *score_names]].mean()
        if len(means) < MIN_METHOD_COUNT or means["ari"].nunique() < 2:
            continue
        common_fields = {"sample": sample, "k": k, "methods": len(means)}
        ari_losses = means["ari"].max() - means["ari"]
        for name in score_names:
            scores = (SIGN_BY_SCORE[name] * means[name]).dropna().sort_values(ascending=False)
            if len(scores) >= MIN_METHOD_COUNT and scores.nunique() > 1:
                score_fields = {
                    "score": name,
                    "spearman": scores.corr(means["ari"], "spearman"),
                    "first": ari_losses[scores.index[0]],
                    "shortlist": ari_losses[scores.index[:SHORTLIST_LENGTH]].min(),
                }
                rows.append(common_fields | score_fields)
        rows.append(common_fields | {"score": "any method", "first": ari_losses.mean()})
    return pd.DataFrame(rows, columns=["sample", "k", "methods", "score", "spearman", "first", "shortlist"])
