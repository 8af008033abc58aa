"""Swendsen–Wang sampling of a Potts model, and BASS's estimate of its interaction β.

The prior of the labels is proportional to exp(β × the number of edges whose two spots have equal labels).
"""

import numba
import numpy as np
from scipy.sparse import csr_array, triu

INITIAL_BETA = 1.0
MAX_BETA = 4.0
MAX_BETA_STEP = 0.1
PRIOR_BURN_IN_SWEEPS = 10
PRIOR_SAMPLE_COUNT = 10
CONVERGENCE_WINDOW = 100  # updates of β in each mean
CONVERGENCE_TOLERANCE = 1e-3


class PottsGraph:
    """The edges of a symmetric graph, each listed once.

    Attributes:
        spot_count: The number of spots.
        sources: The lower spot index of each edge, shape (edges,).
        targets: The higher spot index of each edge, shape (edges,).
    """

    def __init__(self, graph: csr_array) -> None:
        edges = triu(graph, k=1).tocoo()
        self.spot_count = graph.shape[0]
        self.sources = edges.row.astype(np.intp)
        self.targets = edges.col.astype(np.intp)

    def find_agreeing_edges(self, labels: np.ndarray) -> np.ndarray:
        """Return the mask, shape (edges,), of the edges whose two spots have equal `labels`."""
        return labels.take(self.sources) == labels.take(self.targets)

    def draw_clusters(self, labels: np.ndarray, beta: float, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """Bond each agreeing edge with probability 1 − exp(−β), and find the connected components of the bonds.

        Returns:
            The cluster of each spot, numbered from 0, shape (spots,), and the number of clusters.
        """
        uniforms = rng.random(len(self.sources), dtype=np.float32)
        bond_indices = np.flatnonzero(self.find_agreeing_edges(labels) & (uniforms < np.float32(-np.expm1(-beta))))
        clusters = np.arange(self.spot_count)
        cluster_count = _label_components(self.sources, self.targets, bond_indices, clusters)
        return clusters, cluster_count


class BetaEstimator:
    """A Metropolis random walk on β. A second chain, on the prior alone, estimates the ratio of partition functions.

    Args:
        graph: The graph on which β is estimated.
        k: The number of labels.
        rng: The source of all draws.

    Attributes:
        beta: The current value.
        estimate: The mean of the last complete window of updates.
        has_converged: Whether the means of two consecutive windows were within `CONVERGENCE_TOLERANCE`.
    """

    def __init__(self, graph: PottsGraph, k: int, rng: np.random.Generator) -> None:
        self.graph = graph
        self.k = k
        self.rng = rng
        self.prior_labels = rng.integers(k, size=graph.spot_count, dtype=np.int16)
        self.beta = self.estimate = INITIAL_BETA
        self.has_converged = False
        self.window: list[float] = []

    def update(self, labels: np.ndarray) -> None:
        """Take one Metropolis step given the `labels` of the graph's spots. After convergence, β stays fixed."""
        if self.has_converged:
            return
        proposed = min(max(self.beta + self.rng.uniform(-MAX_BETA_STEP, MAX_BETA_STEP), 0), MAX_BETA)
        agreement_gains = np.count_nonzero(self.graph.find_agreeing_edges(labels)) - self._draw_agreements(proposed)
        log_ratio = np.logaddexp.reduce((proposed - self.beta) * agreement_gains) - np.log(PRIOR_SAMPLE_COUNT)
        if log_ratio > -self.rng.standard_exponential():
            self.beta = proposed

        self.window.append(self.beta)
        if len(self.window) == CONVERGENCE_WINDOW:
            mean = float(np.mean(self.window))
            self.has_converged = abs(mean - self.estimate) < CONVERGENCE_TOLERANCE
            self.estimate = mean
            self.window.clear()
            if self.has_converged:
                self.beta = mean

    def _draw_agreements(self, beta: float) -> np.ndarray:
        """Advance the prior's chain at `beta`, and return the number of agreeing edges in each of its last sweeps."""
        agreement_counts = []
        for sweep_index in range(PRIOR_BURN_IN_SWEEPS + PRIOR_SAMPLE_COUNT):
            clusters, cluster_count = self.graph.draw_clusters(self.prior_labels, beta, self.rng)
            self.prior_labels = self.rng.integers(self.k, size=cluster_count, dtype=np.int16).take(clusters)
            if sweep_index >= PRIOR_BURN_IN_SWEEPS:
                agreement_counts.append(np.count_nonzero(self.graph.find_agreeing_edges(self.prior_labels)))
        return np.array(agreement_counts)


@numba.njit
def _label_components(sources: np.ndarray, targets: np.ndarray, edge_indices: np.ndarray, parents: np.ndarray) -> int:
    """Run Rem's union-find on the selected edges, and return the number of components.

    `parents` must be 0, 1, 2, … on entry, and is overwritten with each spot's component.
    """
    for edge_index in edge_indices:
        first = sources[edge_index]
        second = targets[edge_index]
        while parents[first] != parents[second]:
            if parents[first] < parents[second]:
                first, second = second, first
            previous_parent = parents[first]
            parents[first] = parents[second]
            first = previous_parent
    # A parent's index is never above its child's, so one ascending pass numbers the components.
    component_count = 0
    for spot in range(len(parents)):
        if parents[spot] == spot:
            parents[spot] = component_count
            component_count += 1
        else:
            parents[spot] = parents[parents[spot]]
    return component_count
