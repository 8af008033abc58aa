import numpy as np
import pytest
from scipy import stats

from tissuebench.reports.statistics.uncertainty import PairedScores, estimate_mean

VALUES = np.random.default_rng(0).normal(0.5, 1, 12)


def test_estimate_equals_scipys_t_test():
    reference = stats.ttest_1samp(VALUES, 0)
    actual = estimate_mean(VALUES, np.arange(12))
    assert (actual.low, actual.high, actual.p) == pytest.approx([*reference.confidence_interval(), reference.pvalue])


def test_estimate_over_equal_donors_is_the_t_test_of_their_means():
    reference = stats.ttest_1samp(VALUES.reshape(6, 2).mean(axis=1), 0)
    assert estimate_mean(VALUES, np.repeat(np.arange(6), 2)).p == pytest.approx(reference.pvalue)


def test_correction_applies_to_the_interval_and_to_the_p_value():
    reference = stats.ttest_1samp(VALUES + 0.3, 0)
    actual = estimate_mean(VALUES + 0.3, np.arange(12), comparison_count=10)
    expected = [*reference.confidence_interval(0.995), 10 * reference.pvalue]
    assert (actual.low, actual.high, actual.p) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("donors", "expected_scope"),
    [
        ("aabbccddeeff", "over 6 donors"),
        ("aaaabbbbcccc", "over 12 samples, these slices only"),
        ([*"aabbccddeef", ""], "over 12 samples, these slices only"),
    ],
)
def test_unit_is_donors_if_there_are_enough(make_results, donors, expected_scope):
    assert PairedScores.from_trials(make_results({"a": VALUES}, donors), "ari").scope == expected_scope


@pytest.mark.parametrize("outcomes", [[list(VALUES)], [list(VALUES), list(VALUES + 1)]], ids=["one", "two"])
def test_many_seeds_on_few_samples_give_no_interval(make_results, outcomes):
    assert np.isnan(PairedScores.from_trials(make_results({"a": outcomes}), "ari").estimate_mean("a").low)


def test_difference_allows_unequal_numbers_of_seeds(make_results):
    scores = PairedScores.from_trials(make_results({"a": [[0.4, 0.5, 0.6]], "b": [[0.1]]}), "ari")
    assert scores.estimate_difference("a", "b").mean == pytest.approx(0.4)
