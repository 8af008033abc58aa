"""The points of the robustness curves, against means that are computed by hand."""

import numpy as np
import pandas as pd
import pytest

from tissuebench.reports.figures.robustness_charts import plot_robustness_curves
from tissuebench.reports.robustness_text import format_curve_cells, format_failure_summary
from tissuebench.reports.statistics.leaderboard import build_leaderboards
from tissuebench.reports.statistics.robustness import iter_robustness


@pytest.fixture(scope="module")
def make_robustness(make_results):
    def build_robustness(original_outcomes, outcomes_by_perturbation, **copy_columns):
        tables = [make_results(original_outcomes, fault="")]
        for (kind, degree), outcomes in outcomes_by_perturbation.items():
            copies = make_results(outcomes, perturbation=kind, perturbation_degree=degree, fault="")
            tables.append(copies.assign(sample=copies["sample"] + f" {kind} {degree}", **copy_columns))
        results = pd.concat(tables, ignore_index=True)
        return list(iter_robustness(list(build_leaderboards(results)), results))

    return build_robustness


@pytest.fixture(scope="module")
def robustness(make_robustness):
    (robustness,) = make_robustness(
        {"a": [[0.8, 0.6], [0.4, 0.2]]},
        {("counts", 0.1): {"a": [["failed", 0.2], [0.2, 0.0]]}, ("counts", 0.5): {"a": [[0.6, 0.4], [0.4, 0.2]]}},
    )
    return robustness


def test_curve_starts_at_the_score_of_the_leaderboard(robustness):
    assert robustness.leaderboard.table.loc["a", "ari"] == pytest.approx(0.5)
    assert robustness.points["degree"].tolist() == [1, 0.5, 0.1]
    assert robustness.points["ari"].tolist() == pytest.approx([0.5, 0.4, 0.1])
    assert robustness.points["ari_change"].tolist() == pytest.approx([0, -0.1, -0.4])


def test_range_is_over_the_means_of_the_seeds(robustness):
    assert robustness.points.loc[1, ["ari_min", "ari_max"]].tolist() == pytest.approx([0.3, 0.5])


def test_failure_is_named_in_the_table_and_the_summary(robustness):
    assert format_curve_cells(robustness.curves[0]).loc[0].tolist() == ["a", "0.500", "0.400", "0.100 (1 failed)"]
    assert format_failure_summary(robustness) == "On perturbed copies, a failed 1 of 8 trials."


def test_failure_is_marked_in_the_figure(robustness):
    curve, crosses = plot_robustness_curves(robustness).axes[0].lines
    assert curve.get_xydata() == pytest.approx(np.array([[1, 0.5], [0.5, 0.4], [0.1, 0.1]]))
    assert crosses.get_xydata() == pytest.approx(np.array([[0.1, 0.1]]))


def test_samples_with_other_degrees_have_separate_curves(make_robustness):
    copies = {("jitter", 1): {"a": [0.7, 0.1]}, ("jitter", 2): {"a": [0.6]}}
    (robustness,) = make_robustness({"a": [0.8, 0.2]}, copies)
    scores = {curves.scope: curves.points["ari"].tolist() for curves in robustness.curves}
    assert scores == {"only s0": [0.8, 0.7, 0.6], "only s1": [0.2, 0.1]}


def test_origin_has_only_the_seeds_of_the_copies(make_robustness):
    (robustness,) = make_robustness({"a": [[0.8, 0.2]]}, {("genes", 0.5): {"a": [[0.7]]}})
    assert robustness.points["ari"].tolist() == [0.8, 0.7]


def test_point_that_lacks_a_sample_has_no_score(make_robustness):
    (robustness,) = make_robustness(
        {"a": [0.8, 0.2]},
        {("spots", 0.5): {"a": [0.7, "failed"]}},
        fault=lambda copies: np.where(copies["status"] == "ok", "", "environment"),
    )
    assert format_curve_cells(robustness.curves[0]).loc[0].tolist() == ["a", "0.500", "– (1 not run)"]


def test_entry_that_skips_a_sample_is_drawn_with_the_others_on_its_samples(make_robustness):
    copies = {("genes", 0.5): {"a": [0.7, 0.1], "b": [0.3, "skipped"]}}
    primary, subset = make_robustness({"a": [0.8, 0.2], "b": [0.4, "skipped"]}, copies)
    assert primary.points["ari"].tolist() == pytest.approx([0.5, 0.4])
    assert subset.points["ari"].tolist() == [0.8, 0.7, 0.4, 0.3]
