import numpy as np
import pandas as pd
import pytest

from tissuebench.reports.figures.overall_charts import compute_platform_scores, find_tied_groups
from tissuebench.reports.statistics.leaderboard import build_leaderboards
from tissuebench.reports.statistics.overall import build_overall_rankings, build_overall_table

OUTCOMES = {"a": [0.6, 0.6, 0.6, 0.1], "b": [0.5, 0.5, 0.5, 0.4], "c": [0.1, 0.1, 0.1, 0.2]}


@pytest.fixture(scope="module")
def make_rankings(make_results):
    def build_rankings(outcomes, datasets="xxxy", **columns):
        """Sample i is in `datasets[i]`."""
        results = make_results(outcomes, **columns)
        results["dataset"] = [datasets[int(name[1:])] for name in results["sample"]]
        return list(build_overall_rankings(list(build_leaderboards(results))))

    return build_rankings


@pytest.fixture(scope="module")
def overall(make_rankings):
    return make_rankings(OUTCOMES)[0]


def test_mean_weighs_data_sets_equally(overall):
    assert list(overall.table["ari"].items()) == [
        (entry, pytest.approx(ari)) for entry, ari in {"b": 0.45, "a": 0.35, "c": 0.15}.items()
    ]


def test_mean_rank_is_over_data_sets(overall):
    assert overall.table["mean_rank"].to_dict() == {"b": 1.5, "a": 2, "c": 2.5}


def test_method_that_lacks_a_sample_is_not_ranked_and_changes_nothing(make_rankings, overall):
    (extended,) = make_rankings(OUTCOMES | {"partial": [0.9, "skipped", 0.9, 0.9]})
    columns = ["rank", "mean_rank", "ari"]
    pd.testing.assert_frame_equal(extended.table[columns].dropna(how="all"), overall.table[columns])
    assert extended.dataset_scores.loc["partial"].dropna().to_dict() == {"y": 0.9}


def test_method_that_lacks_a_data_set_is_ranked_in_a_second_table(make_rankings):
    _, secondary = make_rankings({"a": [0.2, 0.4, 0.9], "partial": [0.5, 0.7, "skipped"]}, "xyz")
    assert secondary.title == "unsupervised · only x, y"
    assert secondary.table["ari"].to_dict() == pytest.approx({"partial": 0.6, "a": 0.3})


def test_failure_scores_zero_and_ranks_last_on_its_data_set(make_rankings):
    (overall,) = make_rankings({"fragile": [0.8, "failed"], "poor": [0.1, -0.1]}, "xy")
    assert overall.table.loc["fragile", ["ari", "mean_rank"]].tolist() == [0.4, 1.5]


def test_sweep_is_not_ranked(make_rankings):
    (overall,) = make_rankings({"a": [0.2, 0.4], "a (n=1)": [0.9, 0.9]}, "xy", tuning=["", "", "sweep", "sweep"])
    assert list(overall.table.index) == ["a"]


def test_method_is_one_entry_with_and_without_its_image(make_rankings):
    (overall,) = make_rankings(
        {"deepst": [0.2, 0.4]}, "xy", entry=["deepst (light)", "deepst (light, no image)"], variant=["", "no image"]
    )
    assert overall.table["ari"].to_dict() == pytest.approx({"deepst (light)": 0.3})


def test_table_has_a_row_for_each_method_and_track(make_rankings):
    rankings = make_rankings({"a": [0.2, 0.4], "b": [0.3, 0.1]}, "xx", track=["unsupervised", "integration"] * 2)
    assert build_overall_table(rankings).iloc[:, :5].to_numpy().tolist() == [
        ["b", "unsupervised", 1, 1, 0.3],
        ["a", "unsupervised", 2, 2, 0.2],
        ["a", "integration", 1, 1, 0.4],
        ["b", "integration", 2, 2, 0.1],
    ]


def test_platform_score_is_the_mean_of_its_data_sets(make_rankings):
    (overall,) = make_rankings({"a": [0.1, 0.1, 0.5, 0.9]}, "xxyz")
    scores = compute_platform_scores(overall, {"s0": "Visium", "s1": "Visium", "s2": "Visium", "s3": ""})
    assert scores.loc["a"].to_dict() == pytest.approx({"Visium": 0.3, "z": 0.9})


def test_diagram_joins_only_the_tied_methods(make_rankings):
    noise = np.array([0.01, -0.01, 0.02, -0.02, 0.005, 0.005])
    (overall,) = make_rankings({"a": 0.6 + noise, "b": 0.6 - noise, "c": 0.2 + noise, "d": 0.2 - noise}, "uvwxyz")
    assert find_tied_groups(overall) == [("a", "b"), ("c", "d")]
