import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

from tissuebench.reports.analyses.markers import compute_rank_sum_z_scores, find_markers

GROUPS = np.repeat([0, 1, 2], [90, 60, 150])


def simulate_values(shift):
    return np.random.default_rng(0).poisson(0.4 + 0.3 * GROUPS[:, None], (300, 20)).astype(np.float32) + shift


@pytest.mark.parametrize("shift", [0, -1])
def test_rank_sum_z_scores_equal_scipy(shift):
    values = simulate_values(shift)
    z_scores = compute_rank_sum_z_scores(csr_array(values), GROUPS)
    for group in range(3):
        mask = group == GROUPS
        reference = stats.mannwhitneyu(values[mask], values[~mask], use_continuity=False, alternative="greater")
        assert stats.norm.sf(z_scores[group]) == pytest.approx(reference.pvalue, rel=1e-3)


@pytest.mark.parametrize("shift", [0, -1])
def test_rank_sum_z_scores_are_zero_for_an_unexpressed_gene(shift):
    values = simulate_values(shift)
    values[:, 3] = 0
    assert not compute_rank_sum_z_scores(csr_array(values), GROUPS)[:, 3].any()


def test_find_markers_returns_exactly_the_planted_markers():
    rates = np.ones((3, 200))
    rates[0, 5] = 4
    rates[2, 7] = 4
    log_values = csr_array(np.log1p(np.random.default_rng(0).poisson(rates[GROUPS])))
    actual = find_markers(log_values, np.arange(200).astype(str), 2 * GROUPS, is_scaled=False)
    assert list(zip(actual["group"], actual["gene"], strict=True)) == [(0, "5"), (4, "7")]
    assert list(actual["change"]) == pytest.approx([2, 2], abs=0.3)


def test_rank_sum_z_scores_do_not_depend_on_the_blocks_of_genes(monkeypatch):
    values = csr_array(simulate_values(0) * (np.arange(20) % 19 > 0))  # the first and the last gene are empty
    expected = compute_rank_sum_z_scores(values, GROUPS)
    monkeypatch.setattr("tissuebench.reports.analyses.markers.BLOCK_ENTRY_COUNT", 100)
    assert compute_rank_sum_z_scores(values, GROUPS) == pytest.approx(expected)
