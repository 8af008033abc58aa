import numpy as np
import pandas as pd
import pytest

from tissuebench.reports.statistics.k_choice import count_transitions, format_recommendation, select_displayed_results

EVIDENCE = {"k": 6, "k_values": [2, 3, 4, 5, 6], "scores": [0.1, 0.7, 0.5, 0.7, 0.9]}


@pytest.mark.parametrize(
    ("domains", "expected"),
    [
        (["auto"], "K = 6 is recommended, followed by 3 and 5."),
        ([4, 6], "K = 6 is recommended, followed by 4."),
        ([2, 4], "K = 4 is recommended, followed by 2. Outside the requested values, the automatic choice is K = 6."),
    ],
)
def test_recommendation_ranks_the_requested_values(domains, expected):
    assert format_recommendation({"domains": domains, "k_evidence": EVIDENCE}) == expected


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ({"domains": [2, 3, 4, 5, "auto"], "k_evidence": EVIDENCE}, [3, pd.NA]),
        ({"domains": [2, 3, 4], "k_evidence": EVIDENCE}, [2, 3, 4]),
        ({"domains": [2, 3, 4, 5]}, [2, 3, 4, 5]),
    ],
    ids=["long list", "short list", "no evidence"],
)
def test_only_a_long_list_is_reduced_to_the_recommended_k(sample, expected):
    k_values = pd.array([None if k == "auto" else k for k in sample["domains"]], "Int64")
    results = pd.DataFrame({"sample": "a", "entry": "m", "k_requested": k_values})
    assert list(select_displayed_results(results, {"a": sample})["k_requested"]) == expected


def test_entry_without_the_recommended_k_is_kept():
    results = pd.DataFrame({"sample": "a", "entry": ["m", "m", "other"], "k_requested": pd.array([2, 3, 2], "Int64")})
    samples = {"a": {"domains": [2, 3, 4, 5], "k_evidence": EVIDENCE}}
    assert list(select_displayed_results(results, samples).index) == [1, 2]


def test_transitions_count_the_spots_of_consecutive_partitions():
    partitions = {5: np.array([0, 1, 2, 2]), 2: np.array([0, 0, 0, 1]), 3: np.array([1, 1, 0, 2])}
    actual = sorted(count_transitions(partitions).itertuples(index=False, name=None))
    expected = [(2, 0, 3, 0, 1), (2, 0, 3, 1, 2), (2, 1, 3, 2, 1)]
    expected += [(3, 0, 5, 2, 1), (3, 1, 5, 0, 1), (3, 1, 5, 1, 1), (3, 2, 5, 2, 1)]
    assert actual == expected


@pytest.mark.parametrize(("preferred_k", "expected"), [(4, 4), (9, 3), ("auto", 3)])
def test_preferred_k_replaces_the_recommended_k_if_it_was_requested(preferred_k, expected):
    results = pd.DataFrame({"sample": "a", "entry": "m", "k_requested": pd.array([2, 3, 4, 5], "Int64")})
    samples = {"a": {"domains": [2, 3, 4, 5], "k_evidence": EVIDENCE}}
    assert list(select_displayed_results(results, samples, preferred_k)["k_requested"]) == [expected]
