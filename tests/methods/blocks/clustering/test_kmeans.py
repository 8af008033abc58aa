import pytest
from sklearn.datasets import make_blobs

from tissuebench.methods.blocks.clustering.kmeans import choose_k


@pytest.mark.parametrize("k", [2, 5, 11])
def test_choose_k_counts_separated_blobs(k):
    points, _ = make_blobs(500, 8, centers=k, random_state=0)
    assert choose_k(points, 0) == k
