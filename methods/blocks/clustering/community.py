"""Leiden and Louvain clustering, with a search for the resolution that gives K communities.

Each `cluster_*` function takes an embedding of shape (spots, dimensions) and returns communities of shape (spots,).
"""

import random
from collections.abc import Callable, Iterator
from functools import cache

import igraph
import numpy as np
from scipy.sparse import csr_array, triu

from tissuebench.methods.blocks.clustering.knn_graphs import (
    build_fuzzy_graph,
    build_jaccard_graph,
    build_pruned_snn_graph,
)
from tissuebench.methods.blocks.clustering.subsample import fit_on_subsample

RESOLUTION_STEP = 0.01
MAX_RESOLUTION = 100.0
SCANPY_ITERATIONS = 2
LOUVAIN_START_COUNT = 10
UNTIL_CONVERGENCE = -1  # as igraph's `n_iterations`

Partitioner = Callable[[float], np.ndarray]
"""Maps a resolution to the community of each spot."""


@fit_on_subsample
def cluster_leiden(embedding: np.ndarray, k: int, seed: int, neighbour_count: int = 15) -> np.ndarray:
    """Run scanpy's Leiden at the highest resolution that gives k communities."""
    partitioner = _make_leiden_partitioner(build_fuzzy_graph(embedding, neighbour_count), SCANPY_ITERATIONS, seed)
    return find_partition(partitioner, k, prefer_highest=True, window=8)


def cluster_leiden_30(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Run `cluster_leiden` on 30 neighbours."""
    return cluster_leiden(embedding, k, seed, neighbour_count=30)


@fit_on_subsample
def cluster_leiden_by_bisection(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Run scanpy's Leiden with NichePCA's search: bisect [0, 2] from a random start, until it gives k communities."""
    partitioner = _make_leiden_partitioner(build_fuzzy_graph(embedding, 15), SCANPY_ITERATIONS, seed)
    low, high = 0.0, 2.0
    resolution = np.random.default_rng(seed).uniform(low, high)
    for _ in range(20):
        communities = partitioner(resolution)
        community_count = len(np.unique(communities))
        if community_count == k:
            return communities
        low, high = (resolution, high) if community_count < k else (low, resolution)
        resolution = (low + high) / 2
    return find_partition(partitioner, k, prefer_highest=True, window=8)


@fit_on_subsample
def cluster_leiden_by_steps(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Run Leiden to convergence with MENDER's search: step from resolution 0.1, until it gives k communities.

    The step is 0.05, and is halved whenever the community count would cross k.
    """
    partitioner = _make_leiden_partitioner(build_fuzzy_graph(embedding, 15), UNTIL_CONVERGENCE, seed)
    resolution = 0.1
    communities = partitioner(resolution)
    direction = np.sign(k - len(np.unique(communities)))
    if direction == 0:
        return communities
    step = 0.05 * direction
    for _ in range(12):
        communities = partitioner(max(resolution + step, 0))
        remaining_direction = np.sign(k - len(np.unique(communities)))
        if remaining_direction == 0:
            return communities
        if remaining_direction == direction:
            resolution += step
        else:
            step /= 2
    return find_partition(partitioner, k, prefer_highest=False)


@fit_on_subsample
def cluster_leiden_at_resolution(
    embedding: np.ndarray, neighbour_count: int, resolution: float, seed: int
) -> np.ndarray:
    """Run scanpy's Leiden at a fixed resolution."""
    partitioner = _make_leiden_partitioner(build_fuzzy_graph(embedding, neighbour_count), SCANPY_ITERATIONS, seed)
    return partitioner(resolution)


@fit_on_subsample
def cluster_snn_leiden(embedding: np.ndarray, k: int, seed: int, neighbour_count: int = 30) -> np.ndarray:
    """Run Leiden to convergence on Giotto's graph, at the highest resolution that gives k communities."""
    partitioner = _make_leiden_partitioner(build_pruned_snn_graph(embedding, neighbour_count), UNTIL_CONVERGENCE, seed)
    return find_partition(partitioner, k, prefer_highest=True)


def cluster_snn_leiden_50(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Run `cluster_snn_leiden` on 50 neighbours."""
    return cluster_snn_leiden(embedding, k, seed, neighbour_count=50)


@fit_on_subsample
def cluster_seurat_louvain(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Run Seurat's Louvain, the best of 10 starts by modularity, at the lowest resolution that gives k communities.

    The search makes one start at each resolution, but also considers the partitions found at the other resolutions.
    """
    pool = _LouvainPool(*_convert_to_igraph(build_jaccard_graph(embedding)), seed)

    def find_best_partition(resolution: float) -> np.ndarray:
        pool.add_starts(resolution, 1)
        return pool.sort_partitions(resolution)[0]

    resolution = search_resolution(find_best_partition, k, prefer_highest=False)
    pool.add_starts(resolution, LOUVAIN_START_COUNT - 1)
    return min(pool.sort_partitions(resolution), key=lambda communities: abs(len(np.unique(communities)) - k))


@fit_on_subsample
def cluster_scanpy_louvain(embedding: np.ndarray, neighbour_count: int, seed: int) -> np.ndarray:
    """Run scanpy's Louvain at resolution 1."""
    return make_scanpy_louvain_partitioner(embedding, neighbour_count, seed)(1.0)


def make_scanpy_louvain_partitioner(embedding: np.ndarray, neighbour_count: int, seed: int) -> Partitioner:
    """Build scanpy's graph of all spots once, and return its Louvain, which ignores the edge weights."""
    graph, _ = _convert_to_igraph(build_fuzzy_graph(embedding, neighbour_count))
    return _make_louvain_partitioner(graph, None, seed)


def find_partition(partitioner: Partitioner, k: int, prefer_highest: bool, window: int = 0) -> np.ndarray:
    """Return the partition at the resolution that `search_resolution` finds with the same arguments."""
    cached_partitioner = cache(partitioner)
    return cached_partitioner(search_resolution(cached_partitioner, k, prefer_highest, window))


def search_resolution(partitioner: Partitioner, k: int, prefer_highest: bool, window: int = 0) -> float:
    """Search the multiples of `RESOLUTION_STEP` for a resolution that gives k communities.

    Bisection finds where the community count crosses k. If no multiple gives k, fractional steps are tried.

    Args:
        partitioner: The clustering.
        k: The requested number of communities.
        prefer_highest: Whether to return the highest such resolution, instead of the lowest.
        window: The number of further steps to try past the crossing, since the count is not strictly monotone.

    Returns:
        The resolution, among those tried, whose community count is closest to k.
    """
    count_by_step: dict[float, int] = {}

    def count_communities(step: float) -> int:
        if step not in count_by_step:
            count_by_step[step] = len(np.unique(partitioner(step * RESOLUTION_STEP)))
        return count_by_step[step]

    def is_past_crossing(step: float) -> bool:
        return count_communities(step) > k if prefer_highest else count_communities(step) >= k

    def iter_fractional_steps(low: float, high: float) -> Iterator[float]:
        for _ in range(12):
            middle = (low + high) / 2
            yield middle
            if is_past_crossing(middle):
                high = middle
            else:
                low = middle
        for offset in range(1, 8 * window):
            for direction in (-1, 1):
                yield max(high + direction * offset / 4, 0.25)

    low: float = 0
    high: float = 64
    while not is_past_crossing(high) and high * RESOLUTION_STEP < MAX_RESOLUTION:
        low = high
        high *= 2
    while high - low > 1:
        middle = (low + high) // 2
        if is_past_crossing(middle):
            high = middle
        else:
            low = middle
    for offset in range(1, window + 1):
        count_communities(high + offset if prefer_highest else max(low - offset, 1))
    if k not in count_by_step.values():
        for step in iter_fractional_steps(low, high):
            if count_communities(step) == k:
                break
    best_step = min(count_by_step, key=lambda step: (abs(count_by_step[step] - k), -step if prefer_highest else step))
    return RESOLUTION_STEP * best_step


class _LouvainPool:
    """The partitions of one graph from any number of Louvain starts. Each one's modularity is linear in resolution."""

    def __init__(self, graph: igraph.Graph, weights: list[float], seed: int) -> None:
        self._graph = graph
        self._weights = weights
        self._rng = random.Random(seed)
        self._partitions: list[np.ndarray] = []
        self._modularities: list[list[float]] = []  # at the resolutions 0 and 1

    def add_starts(self, resolution: float, start_count: int) -> None:
        """Run Louvain `start_count` times at `resolution`."""
        for _ in range(start_count):
            communities = _make_louvain_partitioner(self._graph, self._weights, self._rng.getrandbits(32))(resolution)
            self._partitions.append(communities)
            self._modularities.append([self._graph.modularity(communities, self._weights, value) for value in (0, 1)])

    def sort_partitions(self, resolution: float) -> list[np.ndarray]:
        """Return all partitions by decreasing modularity at `resolution`."""
        modularities = np.array(self._modularities) @ [1 - resolution, resolution]
        return [self._partitions[index] for index in np.argsort(-modularities, kind="stable")]


def _make_leiden_partitioner(adjacency: csr_array, iterations: int, seed: int) -> Partitioner:
    graph, weights = _convert_to_igraph(adjacency)

    def run_leiden(resolution: float) -> np.ndarray:
        igraph.set_random_number_generator(random.Random(seed))
        return np.array(graph.community_leiden("modularity", weights, resolution, n_iterations=iterations).membership)

    return run_leiden


def _make_louvain_partitioner(graph: igraph.Graph, weights: list[float] | None, seed: int) -> Partitioner:
    def run_louvain(resolution: float) -> np.ndarray:
        igraph.set_random_number_generator(random.Random(seed))
        return np.array(graph.community_multilevel(weights, resolution=resolution).membership)

    return run_louvain


def _convert_to_igraph(adjacency: csr_array) -> tuple[igraph.Graph, list[float]]:
    """Return the undirected graph of a symmetric matrix, without self-loops, and its edge weights."""
    edges = triu(adjacency, k=1).tocoo()
    return igraph.Graph(adjacency.shape[0], np.c_[edges.row, edges.col]), edges.data.tolist()
