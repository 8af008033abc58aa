import pandas as pd
import pytest

from tissuebench.reports.label_free import tracking

COHERENCE = {"a": [0.2], "b": [0.5], "many": [0.9], "coordinates": [0.3]}
UNLABELLED = {"score_column": "coherence", "n_scored": 0}


def test_recommendation_excludes_methods_with_another_k(make_leaderboard):
    leaderboard = make_leaderboard(COHERENCE, k_found=[7, 7, 12, 7], **UNLABELLED)
    assert leaderboard.conclusion.startswith("Most coherent: b.")


def test_recommendation_suggests_a_common_k(make_leaderboard):
    leaderboard = make_leaderboard(COHERENCE, k_found=[5, 7, 12, 2], k_requested=pd.NA, **UNLABELLED)
    assert "--domains 7" in leaderboard.conclusion


def test_unlabelled_leaderboard_has_no_ranks(make_leaderboard, format_cells):
    assert "Rank" not in format_cells(make_leaderboard(COHERENCE, **UNLABELLED))


def test_tracking_measures_the_ari_lost_by_each_score(make_results):
    results = make_results({"a": [0.6], "b": [0.5], "c": [0.4], "d": [0.3], "e": [0.2], "coordinates": [0]})
    actual = tracking(results.assign(coherence=[4, 5, 3, 2, 1, 9], pas=[5, 4, 3, 2, 1, 0])).set_index("score")
    assert actual.loc["coherence", ["spearman", "first", "shortlist"]].tolist() == pytest.approx([0.9, 0.1, 0])
    assert actual.loc["pas", ["spearman", "first", "shortlist"]].tolist() == pytest.approx([-1, 0.4, 0.2])
    assert actual.loc["any method", "first"] == pytest.approx(0.2)


def test_recommendation_compares_the_methods_that_found_a_shared_k(make_leaderboard):
    columns = {"k_found": [7, 7, 12, 7], "k_requested": pd.NA, "k_rule": "shared"}
    assert make_leaderboard(COHERENCE, **columns, **UNLABELLED).conclusion.startswith("Most coherent: b.")


def test_recommendation_excludes_a_method_that_follows_the_sections(make_leaderboard):
    leaderboard = make_leaderboard(COHERENCE, follows_sections=[False, False, True, False], **UNLABELLED)
    assert leaderboard.conclusion.startswith("Most coherent: b.")
