import numpy as np
import pytest

from tissuebench.methods.blocks.clustering import domain_count
from tissuebench.methods.blocks.clustering.domain_count import score_domain_counts


def draw_blobs(k, spot_count=300):
    """Return points around k corners of a simplex in 15 dimensions, and the corner of each."""
    clusters = np.arange(spot_count) % k
    return 12 * np.eye(15)[clusters] + np.random.default_rng(0).normal(size=(spot_count, 15)), clusters


@pytest.fixture(scope="module", params=[2, 12])
def blob_evidence(request):
    points, clusters = draw_blobs(request.param)
    return request.param, points, clusters, score_domain_counts(points)


def test_choice_is_the_number_of_blobs(blob_evidence):
    expected, _, _, evidence = blob_evidence
    assert evidence["k"] == expected


def test_explained_variance_is_that_of_the_true_partition(blob_evidence):
    k, points, clusters, evidence = blob_evidence
    expected = (
        1 - np.mean([points[clusters == cluster].var(axis=0).sum() for cluster in range(k)]) / points.var(0).sum()
    )
    assert evidence["explained"][k - 2] == pytest.approx(expected, abs=0.02)


def test_stability_falls_beyond_the_number_of_blobs(blob_evidence):
    k, _, _, evidence = blob_evidence
    assert evidence["stability"][k - 2] > 0.95 > evidence["stability"][-1]


def test_candidates_are_at_most_half_of_the_subsample(monkeypatch):
    monkeypatch.setattr(domain_count, "MAX_SPOTS", 10)
    assert list(score_domain_counts(draw_blobs(3)[0], [30])["k_values"]) == [2, 3, 4, 5]


def test_extra_values_are_scored(monkeypatch):
    monkeypatch.setattr(domain_count, "MAX_AUTO_K", 3)
    evidence = score_domain_counts(draw_blobs(6)[0], [6])
    assert evidence["k_values"][evidence["scores"].argmax()] == 6
    assert evidence["k"] == 3


def test_constant_embedding_gets_two_domains():
    assert score_domain_counts(np.zeros((10, 3)))["k"] == 2
