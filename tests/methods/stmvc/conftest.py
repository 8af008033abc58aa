from types import SimpleNamespace

import numpy as np
import pytest

from tissuebench.methods.blocks.spatial import build_knn_graph


@pytest.fixture(scope="session")
def simulate_stripes():
    """Simulate three stripes under strong noise, with 30% of the labels hidden."""

    def simulate(spot_count):
        rng = np.random.default_rng(0)
        coords = rng.random((spot_count, 2))
        labels = (3 * coords[:, 0]).astype(int)
        x = rng.normal(size=(spot_count, 20)) + 0.5 * rng.normal(size=(3, 20))[labels]
        hidden_mask = rng.random(spot_count) < 0.3
        graph = build_knn_graph(coords, np.zeros(spot_count, int), 6)
        return SimpleNamespace(x=x, labels=labels, hidden_mask=hidden_mask, graph=graph)

    return simulate
