"""The recommended number of domains of a sample, and how the domains of one method split as K grows."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from tissuebench.datasets.source import K
from tissuebench.reports.schema import SampleRecord

RUNNER_UP_COUNT = 2
MAX_DISPLAYED_K_COUNT = 3  # with more values of K, only the recommended one has a leaderboard


def list_requested_k(sample: SampleRecord) -> list[int]:
    """Return the numbers among the requested values of K, in ascending order."""
    return sorted(k for k in sample["domains"] if isinstance(k, int))


def rank_k_values(sample: SampleRecord) -> list[int]:
    """Rank the requested values of K if there are several, and otherwise all that were scored.

    Returns:
        The values by descending score, with ties to the lower K. The list is empty if `sample` has no evidence.
    """
    evidence = sample.get("k_evidence")
    if not evidence:
        return []
    scores = dict(zip(evidence["k_values"], evidence["scores"], strict=True))
    requested = list_requested_k(sample)
    candidates = [k for k in scores if len(requested) < 2 or k in requested]
    return sorted(candidates, key=lambda k: -scores[k])


def format_recommendation(sample: SampleRecord) -> str:
    """Return a sentence with the recommended K and its runners-up, or "" if `sample` has no evidence."""
    ranking = rank_k_values(sample)
    evidence = sample.get("k_evidence")
    if not (ranking and evidence):
        return ""
    best, *runners_up = ranking[: RUNNER_UP_COUNT + 1]
    text = f"K = {best} is recommended"
    if runners_up:
        text += f", followed by {' and '.join(map(str, runners_up))}"
    if evidence["k"] not in ranking:
        text += f". Outside the requested values, the automatic choice is K = {evidence['k']}"
    return f"{text}."


def get_displayed_k(samples: Mapping[str, SampleRecord], preferred_k: K | None = None) -> dict[str, int]:
    """Return one K for each sample that has too many values of K for a leaderboard each, by name.

    It is `preferred_k` if that was requested for the sample, and otherwise the recommended K.
    """
    return {
        name: next((k for k in list_requested_k(sample) if k == preferred_k), ranking[0])
        for name, sample in samples.items()
        if len(list_requested_k(sample)) > MAX_DISPLAYED_K_COUNT and (ranking := rank_k_values(sample))
    }


def select_displayed_results(
    results: pd.DataFrame, samples: Mapping[str, SampleRecord], preferred_k: K | None = None
) -> pd.DataFrame:
    """Drop the rows of `results` whose requested K is not the one that `get_displayed_k` gives for their sample.

    An entry that lacks that K, which happens when runs are merged, keeps all its rows. The new column `k_from_range`
    marks the rows of the samples that have such a K.
    """
    displayed_k = results["sample"].map(get_displayed_k(samples, preferred_k)).astype("Int64")
    is_displayed = (results["k_requested"] == displayed_k).fillna(False).astype(bool)
    has_displayed_k = is_displayed.groupby([results["sample"], results["entry"]]).transform("any")
    results = results.assign(k_from_range=displayed_k.notna())
    return results[is_displayed | results["k_requested"].isna() | ~has_displayed_k]


def count_transitions(domains_by_k: Mapping[int, np.ndarray]) -> pd.DataFrame:
    """Count the spots that each domain shares with each domain at the next K.

    Args:
        domains_by_k: At least two partitions of the same spots, each of shape (spots,), by requested K.

    Returns:
        A row for each overlapping pair of domains: `k`, `domain`, `next_k`, `next_domain` and `spots`.
    """
    tables = [
        pd.DataFrame({"k": k, "domain": domains_by_k[k], "next_k": next_k, "next_domain": domains_by_k[next_k]})
        .value_counts(sort=False)
        .reset_index(name="spots")
        for k, next_k in pairwise(sorted(domains_by_k))
    ]
    return pd.concat(tables, ignore_index=True)
