import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tissuebench.reports.statistics.leaderboard import build_leaderboards, get_typical_result

SAMPLE_OUTCOMES = st.lists(st.floats(-0.1, 1) | st.sampled_from(["skipped", "failed"]), min_size=3, max_size=3)


@pytest.fixture(scope="module")
def tied_leaderboard(make_leaderboard):
    outcomes = {"c": [0.35, 0.46, 0.55, 0.24], "a": [0.5, 0.6, 0.7, 0.4], "b": [0.55, 0.5, 0.72, 0.35]}
    return make_leaderboard({entry: scores * 2 for entry, scores in outcomes.items()})


def test_mean_is_over_seeds_and_then_samples(make_leaderboard):
    assert make_leaderboard({"a": [[0.1, 0.2, 0.3], [0.6]]}).table.loc["a", "ari"] == pytest.approx(0.4)


def test_failure_scores_zero_regardless_of_other_methods(make_leaderboard):
    table = make_leaderboard({"fragile": [0.6, "timeout"], "steady": [0.5, 0.3], "poor": [0.1, -0.02]}).table
    assert list(table.index) == ["steady", "fragile", "poor"]
    assert table.loc["fragile", ["ari", "done", "failed"]].tolist() == [pytest.approx(0.3), 1, 1]


def test_method_that_always_fails_ranks_below_a_negative_score(make_leaderboard):
    table = make_leaderboard({"broken": ["failed"], "random": [-0.01]}).table
    assert table["rank"].to_dict() == {"random": 1, "broken": 2}


def test_method_that_skips_samples_is_ranked_in_a_second_leaderboard(make_results):
    outcomes = {"partial": [0.7, "skipped"], "steady": [0.6, 0.6], "uneven": [0.9, 0.1], "absent": ["skipped"] * 2}
    primary, secondary = build_leaderboards(make_results(outcomes))
    assert primary.table["ari"].dropna().to_dict() == {"steady": 0.6, "uneven": 0.5}
    assert primary.table.loc[["partial", "absent"], "rank"].isna().all()
    assert secondary.table["ari"].to_dict() == {"uneven": 0.9, "partial": 0.7, "steady": 0.6}
    assert secondary.title.endswith("the 1 of 2 samples that partial ran on")


def test_methods_without_a_common_sample_get_separate_leaderboards(make_results, format_cells):
    primary, *secondaries = build_leaderboards(make_results({"a": [0.7, "skipped"], "b": ["skipped", 0.2]}))
    assert primary.conclusion == "No method has a result on every sample."
    assert list(format_cells(primary)["Trials"]) == ["1/2", "1/2"]
    assert [secondary.table["ari"].to_dict() for secondary in secondaries] == [{"a": 0.7}, {"b": 0.2}]


@given(st.lists(SAMPLE_OUTCOMES, min_size=2, max_size=4))
def test_adding_a_method_changes_no_score(make_results, method_outcomes):
    def compute_scores(outcomes):
        results = make_results({f"m{index}": sample_outcomes for index, sample_outcomes in enumerate(outcomes)})
        return {
            (entry, frozenset(leaderboard.scored_results["sample"])): ari
            for leaderboard in build_leaderboards(results)
            for entry, ari in leaderboard.table["ari"].dropna().items()
        }

    assert compute_scores(method_outcomes[:-1]).items() <= compute_scores(method_outcomes).items()


def test_environment_fault_is_not_scored(make_leaderboard, format_cells):
    outcomes = {"offline": [[0.8, "failed"]], "other": [[0.5, 0.5]]}
    leaderboard = make_leaderboard(outcomes, fault=["", "environment", "", ""])
    assert leaderboard.table.loc["offline", ["ari", "rank"]].tolist() == [0.8, 1]
    assert format_cells(leaderboard)["Trials"].iloc[0] == "1/2, 1 not run"


def test_ties_depend_on_paired_differences_and_not_on_overlapping_intervals(tied_leaderboard, format_cells):
    assert tied_leaderboard.table.loc["c", "high"] > tied_leaderboard.table.loc["a", "low"]
    assert list(format_cells(tied_leaderboard)["Rank"]) == ["=1", "=1", "3"]


def test_conclusion_names_tied_methods(tied_leaderboard):
    assert "cannot tell it from b" in tied_leaderboard.conclusion


def test_notes_limit_the_scope_without_donors(tied_leaderboard):
    assert "these slices only" in " ".join(tied_leaderboard.notes)


def test_conclusion_names_no_winner_if_a_control_ties(make_leaderboard):
    leaderboard = make_leaderboard({"a": [0.3, 0.1, 0.4], "coordinates": [0.2, 0.2, 0.3]})
    assert "No method is shown to beat" in leaderboard.conclusion


def test_method_is_marked_on_its_development_samples(make_leaderboard, format_cells):
    leaderboard = make_leaderboard({"tuned": [0.6, 0.5], "port": [0.4, 0.3]}, developed_on=[True, False, False, False])
    assert list(format_cells(leaderboard)["Method"]) == ["tuned †", "port"]
    assert "on 1 of the 2 samples" in leaderboard.notes[-1]


@pytest.mark.parametrize(
    ("scores", "expected_seed"),
    [([0.1, 0.15, 0.2, 0.4, 0.9], 3), ([0.7, 0.1], 0), ([0.1, 0.7], 0), ([np.nan, 0.3], 1), ([np.nan, np.nan], 0)],
)
def test_shown_result_is_nearest_the_mean(scores, expected_seed):
    assert get_typical_result(pd.DataFrame({"seed": range(len(scores)), "ari": scores}))["seed"] == expected_seed


def test_shown_result_uses_coherence_without_labels():
    rows = pd.DataFrame({"seed": [0, 1, 2], "ari": np.nan, "coherence": [0.1, 0.9, 0.4]})
    assert get_typical_result(rows)["seed"] == 2


def test_rules_for_k_are_ranked_apart(make_results):
    results = make_results({"a": [0.5], "b": [0.4], "c": [0.3]}, k_requested=pd.NA, k_rule=["shared", "method", ""])
    actual = {leaderboard.setting: list(leaderboard.table.index) for leaderboard in build_leaderboards(results)}
    assert actual == {
        "unsupervised · one automatic K for all methods": ["a"],
        "unsupervised · K chosen by each method": ["b", "c"],
    }
