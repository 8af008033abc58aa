import numpy as np
import pytest

from tissuebench.metrics import order_recovery
from tissuebench.metrics.neighbours import build_neighbour_graph
from tissuebench.metrics.trajectory import compute_paga, get_layer_order
from tissuebench.reports.analyses.graphs import compute_paga_connectivities


@pytest.fixture(scope="module")
def graph(chain_embedding):
    return build_neighbour_graph(chain_embedding)


def test_paga_equals_scanpy(chain_embedding, layers):
    noisy_graph = build_neighbour_graph(chain_embedding + np.random.default_rng(1).normal(0, 0.5, (300, 2)))
    reference = compute_paga_connectivities(noisy_graph, layers)  # a wrapper of `scanpy.tl.paga`
    assert compute_paga(noisy_graph, layers) == pytest.approx(reference)


def test_layer_order_sorts_by_number_with_white_matter_last():
    assert get_layer_order(["CC", "HPC", "L1", "L2/3", "Layer_10", "layer 4"]) == [2, 3, 5, 4, 0]


def test_order_recovery_is_one_for_a_chain_under_any_domain_numbering(graph, layers):
    assert order_recovery(layers, 4 - layers, graph, range(5)) == 1


def test_order_recovery_counts_the_connected_pairs(graph, layers):
    assert order_recovery(layers, layers, graph, [0, 1, 3, 2, 4]) == 2 / 4


def test_order_recovery_is_nan_without_layers(graph, layers):
    assert np.isnan(order_recovery(layers, layers, graph, []))
