"""UMAP (McInnes et al. 2018), with the gradients of each epoch computed together in NumPy.

The package umap-learn compiles for over a minute wherever Numba's cache is empty, as in a new container, and igraph's
implementation takes several times as long as this one.
"""

import numpy as np
from scipy.sparse import coo_array, csr_array
from sklearn.decomposition import PCA

from tissuebench.metrics.neighbours import build_neighbour_graph

EPOCH_COUNT = 120
INITIAL_LEARNING_RATE = 0.25  # lower than in umap-learn, because a point takes all steps of an epoch at once
NEGATIVE_SAMPLE_RATE = 5  # repulsive pairs for each attractive pair
MAX_GRADIENT = 4
BISECTION_STEP_COUNT = 32

# The similarity of two points at the distance d is 1 / (1 + a d^2b). These values correspond to a `min_dist` of 0.1.
CURVE_A = 1.577
CURVE_B = 0.895


def compute_umap(embedding: np.ndarray) -> np.ndarray:
    """Compute a UMAP layout, initialised with two principal components.

    Args:
        embedding: Shape (spots, dimensions).

    Returns:
        The coordinates, (spots, 2).
    """
    components = PCA(2, random_state=0).fit_transform(np.c_[embedding, np.zeros(len(embedding))])
    initial_layout = 3 * components / (components.std() or 1)
    return _optimise_layout(initial_layout, compute_edge_weights(build_neighbour_graph(embedding)))


def compute_edge_weights(graph: csr_array) -> coo_array:
    """Return UMAP's symmetric edge weights, from 0 to 1, for `graph`, a result of `build_neighbour_graph`."""
    distances = graph.data.reshape(graph.shape[0], -1).astype(float)
    nearest_distances = np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True)
    offsets = np.maximum(distances - nearest_distances, 0)
    offsets /= np.maximum(offsets.max(axis=1, keepdims=True), np.finfo(float).tiny)

    # Bisect the logarithm of each spot's bandwidth, so that its weights sum to log₂ of the neighbourhood's size.
    target_sum = np.log2(distances.shape[1] + 1)
    log_bandwidths = np.zeros((len(distances), 1))
    for step in 8 * 0.5 ** np.arange(BISECTION_STEP_COUNT):
        weights = np.exp(-offsets / np.exp(log_bandwidths))
        log_bandwidths += np.where(weights.sum(axis=1, keepdims=True) > target_sum, -step, step)
    directed = csr_array((weights.ravel(), graph.indices, graph.indptr), graph.shape)
    return (directed + directed.T - directed * directed.T).tocoo()


def _optimise_layout(initial_layout: np.ndarray, edges: coo_array) -> np.ndarray:
    """Run stochastic gradient descent. A position is a complex number, so that one array holds both coordinates."""
    rng = np.random.default_rng(0)
    spot_count = len(initial_layout)
    jitter = rng.normal(0, 1e-4, initial_layout.shape)  # points at the same position would not repel each other
    positions = ((initial_layout + jitter) @ [1, 1j]).astype(np.complex64)
    sources, targets = (indices.astype(np.intp) for indices in edges.coords)
    phases = rng.random(edges.nnz, dtype=np.float32)
    weights = edges.data.astype(np.float32)
    degrees = edges.sum(axis=1)
    repulsion_count = round(NEGATIVE_SAMPLE_RATE * degrees.mean())
    repulsion_weights = (NEGATIVE_SAMPLE_RATE * degrees / repulsion_count).astype(np.float32)
    for learning_rate in np.linspace(INITIAL_LEARNING_RATE, 0, EPOCH_COUNT, endpoint=False).tolist():
        phases += weights  # an edge is sampled in a fraction of the epochs that equals its weight
        sampled_edges = np.flatnonzero(phases >= 1)
        phases[sampled_edges] -= 1
        sampled_sources = sources[sampled_edges]
        attractions = _compute_attractions(positions[sampled_sources] - positions[targets[sampled_edges]])
        steps = np.zeros_like(positions)
        np.add.at(steps, sampled_sources, attractions)
        positions += 2 * learning_rate * steps  # an edge is stored in both directions, and each moves both of its ends

        others = positions[rng.integers(spot_count, size=(repulsion_count, spot_count))]
        positions += learning_rate * repulsion_weights * _compute_repulsions(positions - others).sum(axis=0)
    return np.c_[positions.real, positions.imag].astype(float)


def _compute_attractions(differences: np.ndarray) -> np.ndarray:
    squared_distances = differences.real**2 + differences.imag**2 + 1e-12
    powers = CURVE_A * squared_distances**CURVE_B
    return _clip_gradients(-2 * CURVE_B * powers / (squared_distances * (1 + powers)) * differences)


def _compute_repulsions(differences: np.ndarray) -> np.ndarray:
    squared_distances = differences.real**2 + differences.imag**2
    denominators = (0.001 + squared_distances) * (1 + CURVE_A * squared_distances**CURVE_B)
    return _clip_gradients(2 * CURVE_B / denominators * differences)


def _clip_gradients(gradients: np.ndarray) -> np.ndarray:
    return gradients.view(np.float32).clip(-MAX_GRADIENT, MAX_GRADIENT).view(np.complex64)
