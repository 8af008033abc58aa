import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.methods.blocks.clustering import subsample


def test_subsample_clusters_extend_like_an_exact_knn_vote(monkeypatch):
    monkeypatch.setattr(subsample, "CLUSTERING_MAX_SPOTS", 1000)
    points = np.random.default_rng(0).normal(size=(3000, 10))
    indices = subsample_indices(3000, 1000)
    expected = KNeighborsClassifier(15).fit(points[indices], points[indices, 0] > 0).predict(points)
    expected[indices] = points[indices, 0] > 0

    actual = subsample.fit_on_subsample(lambda x: (x[:, 0] > 0).astype(int))(points)

    assert (actual == expected).mean() > 0.99
