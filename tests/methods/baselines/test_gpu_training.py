"""The training of STAGATE, GraphST and SEDR on a GPU."""

import numpy as np
import pytest

from tissuebench.methods.baselines.graphst import network as graphst
from tissuebench.methods.baselines.sedr import network as sedr
from tissuebench.methods.baselines.stagate import network as stagate
from tissuebench.methods.blocks.spatial import nearest

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["stagate", "graphst", "sedr"])
def train_on_device(request, expression, coords, graph):
    neighbour_indices = nearest(coords, np.zeros(120, int), 3)
    return {
        "stagate": lambda device: stagate.train_network(expression, graph, 32, 5, 20, 0, device),
        "graphst": lambda device: graphst.train_network(expression, neighbour_indices, 5, 20, 0, device),
        "sedr": lambda device: sedr.train_network(expression.toarray(), graph, 20, 30, 0, device),
    }[request.param]


def test_gpu_training_is_deterministic(train_on_device):
    np.testing.assert_array_equal(train_on_device("cuda")[0], train_on_device("cuda")[0])


def test_gpu_losses_agree_with_the_cpu(train_on_device):
    _, gpu_curves = train_on_device("cuda")
    _, cpu_curves = train_on_device("cpu")
    for name, curve in gpu_curves.items():
        assert curve[-5:].mean() == pytest.approx(cpu_curves[name][-5:].mean(), rel=0.1)
