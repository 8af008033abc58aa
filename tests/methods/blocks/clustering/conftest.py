import pytest
from sklearn.datasets import make_blobs


@pytest.fixture(scope="session")
def blobs():
    """Four well-separated clusters: the points, shape (300, 6), and their labels."""
    return make_blobs(300, 6, centers=4, random_state=0)


@pytest.fixture
def points(blobs):
    return blobs[0]
