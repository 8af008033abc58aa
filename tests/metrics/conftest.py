import numpy as np
import pytest


@pytest.fixture(scope="session")
def layers():
    """Five classes of 60 spots each."""
    return np.repeat(np.arange(5), 60)


@pytest.fixture(scope="session")
def chain_embedding(layers):
    """An embedding in which the layers lie side by side along the first axis."""
    rng = np.random.default_rng(0)
    return np.c_[layers + rng.random(300), 0.3 * rng.random(300)]
