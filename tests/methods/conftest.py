"""Fixtures import what they need, so that the GPU tests run on a machine with little more than torch."""

import pytest


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    # Module-scoped fixtures train on this device, so the skip must precede their setup.
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def build_random_graph():
    """Build the kNN graph of uniformly random points in one section."""
    import numpy as np

    from tissuebench.methods.blocks.spatial import build_knn_graph

    def build_graph(spot_count, k, seed=0):
        return build_knn_graph(np.random.default_rng(seed).random((spot_count, 2)), np.zeros(spot_count, int), k)

    return build_graph
