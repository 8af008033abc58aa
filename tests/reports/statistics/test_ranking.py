import numpy as np
import pytest
from scipy import stats

from tissuebench.reports.statistics.ranking import format_p_value

BASE = np.array([0.5, 0.6, 0.4, 0.55, 0.45, 0.65])
NOISE = np.array([0.01, -0.01, 0.005, -0.005, 0.002, -0.002])


def test_three_samples_give_a_count_of_wins_and_no_test(make_leaderboard):
    leaderboard = make_leaderboard({"a": BASE[:3], "banksy": BASE[:3] - 0.1})
    assert leaderboard.conclusion.endswith("It is ahead of banksy on 3 of 3 samples; too few for a test.")


def test_two_samples_show_their_range_instead_of_an_interval(make_leaderboard, format_cells):
    cells = format_cells(make_leaderboard({"a": [[0.29, 0.29], [0.56, 0.56]], "b": [[0.1, 0.1], [0.2, 0.2]]}))
    assert cells.loc["a", "Range over samples"] == "0.29 to 0.56"
    assert {"p", "95% interval"}.isdisjoint(cells)


def test_untested_method_ties_if_it_wins_a_sample(make_leaderboard):
    table = make_leaderboard({"a": [0.5, 0.6, 0.4], "b": [0.51, 0.5, 0.3], "c": [0.1, 0.1, 0.1]}).table
    assert list(table["rank"]) == [1, 1, 3]


def test_p_value_is_the_paired_t_test_corrected_for_all_pairs(make_leaderboard):
    outcomes = {"a": BASE, "b": BASE - 0.012 + NOISE, "c": BASE / 2, "d": BASE / 3}
    expected = 6 * stats.ttest_rel(outcomes["a"], outcomes["b"]).pvalue
    assert make_leaderboard(outcomes).table.loc["b", "p"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_ranks_p_values_and_conclusion_agree(make_leaderboard, seed):
    rng = np.random.default_rng(seed)
    outcomes = {f"m{index}": BASE - 0.03 * index + rng.normal(0, 0.005 + 0.04 * (index % 2), 6) for index in range(5)}
    leaderboard = make_leaderboard(outcomes)
    others = leaderboard.table[1:]
    named_ties = leaderboard.conclusion.partition("cannot tell it from")[2]
    assert list(others["rank"] == 1) == list(others["p"] >= 0.05) == [entry in named_ties for entry in others.index]


def test_conclusion_over_slices_counts_the_few_donors(make_leaderboard):
    leaderboard = make_leaderboard({"a": BASE, "b": BASE - [0.2, 0.2, 0.1, 0.1, 0.01, -0.05]}, donors="xxyyzz")
    assert "these slices only). It is ahead for 2 of 3 donors, too few to generalise." in leaderboard.conclusion


def test_failure_does_not_earn_a_tie(make_leaderboard):
    leaderboard = make_leaderboard({"a": BASE, "fragile": [*(BASE[:5] - 0.01), "failed"]})
    assert list(leaderboard.table["rank"]) == [1, 2]
    assert leaderboard.conclusion.endswith("not tested, because fragile failed trials.")


@pytest.fixture(scope="module")
def flagged_leaderboard(make_leaderboard):
    return make_leaderboard({"batchy": [0.9], "b": [0.5], "c": [0.4]}, follows_sections=[True, False, False])


def test_conclusion_omits_a_method_that_follows_the_sections(flagged_leaderboard):
    assert "batchy" not in flagged_leaderboard.conclusion
    assert "b has the highest ARI" in flagged_leaderboard.conclusion


def test_table_marks_a_method_that_follows_the_sections(flagged_leaderboard, format_cells):
    assert list(format_cells(flagged_leaderboard)["Method"]) == ["batchy [follows sections]", "b", "c"]


def test_rounding_keeps_a_p_value_under_the_level():
    assert format_p_value(0.04996) == "0.049"
