"""The contract of every registered clustering."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from tissuebench.methods import registry
from tissuebench.methods.blocks.clustering import full_mixture, kmeans, mixture, subsample


@pytest.fixture(params=registry.CLUSTERINGS)
def cluster(request):
    return registry.get_clustering(request.param)


def test_clustering_recovers_blobs(cluster, blobs):
    points, labels = blobs
    assert adjusted_rand_score(labels, cluster(points, 4, 0)) == 1


def test_clustering_reaches_more_clusters_than_blobs(cluster, points):
    assert len(set(cluster(points, 7, 0))) == 7


def test_clustering_is_deterministic(cluster, points):
    np.testing.assert_array_equal(cluster(points, 7, 1), cluster(points, 7, 1))


def test_clustering_recovers_blobs_from_a_subsample(cluster, blobs, monkeypatch):
    for module in (full_mixture, kmeans, mixture, subsample):
        monkeypatch.setattr(module, "CLUSTERING_MAX_SPOTS", 220)
    points, labels = blobs
    assert adjusted_rand_score(labels, cluster(points, 4, 0)) == 1
